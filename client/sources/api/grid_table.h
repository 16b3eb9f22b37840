#pragma once

#include <array>
#include <charconv>
#include <string>
#include <vector>

#include "client/sources/api/cells.h"
#include "client/sources/api/table.h"
#include "core/base/limits.h"

namespace muster {

// The base class of Tables whose format gives one row at a time. It copies the rows into chunks.
class GridTable : public Table {
 public:
  absl::StatusOr<int64_t> Advance() final {
    if (std::exchange(begun_, true)) MUSTER_RETURN_IF_ERROR(ReadChunk());
    return std::ssize(positions_);
  }

  absl::Status Cells(int column, std::vector<std::string_view>& cells) final {
    cells.assign(positions_.size(), {});
    for (size_t row = 0; std::cmp_less(column, columns_.size()) && row < columns_[column].size();
         ++row) {
      const Range span = columns_[column][row];
      cells[row] = Trim(std::string_view(text_).substr(span.begin, span.size()));
    }
    return absl::OkStatus();
  }

  std::string Where(int64_t row) const final { return WhereIs(positions_[row]); }

  bool HasPlainNumbers(int column) const override {
    return std::cmp_less(column, plain_.size()) && plain_[column];
  }

  // Reads the next chunk. Whoever opens the table calls it once, before the first Advance.
  absl::Status ReadChunk() {
    constexpr size_t kChunkBytes = size_t{1} << 20;
    text_.clear();
    positions_.clear();
    for (std::vector<Range>& column : columns_) column.clear();
    while (!ended_ && std::ssize(positions_) < most_rows_ &&
           text_.size() + positions_.size() * columns_.size() < kChunkBytes) {
      const size_t before = text_.size();
      MUSTER_ASSIGN_OR_RETURN(const std::optional<int64_t> position, ReadRow());
      ended_ = !position;
      if (!position) break;
      positions_.push_back(*position);
      if (text_.size() - before > kMaxRowBytes) return TooLong(*position);
    }
    return absl::OkStatus();
  }

 protected:
  // Reads the next row, and calls Put for its cells. Returns the row's position for WhereIs, or
  // nullopt at the end.
  virtual absl::StatusOr<std::optional<int64_t>> ReadRow() = 0;
  virtual std::string WhereIs(int64_t position) const {
    return absl::StrCat(description_.name, ", row ", position);
  }

  bool begun() const { return begun_; }

  absl::Status TooLong(int64_t position) const {
    return Invalid(WhereIs(position), ": the row is over the limit of ", kMaxRowBytes >> 20,
                   " MiB");
  }

  // Stores a cell of the current row. A cell that is never stored is null.
  void Put(size_t column, std::string_view cell) {
    if (columns_.size() <= column) columns_.resize(column + 1);
    columns_[column].resize(positions_.size() + 1);
    columns_[column].back() = {std::ssize(text_), std::ssize(text_) + std::ssize(cell)};
    text_ += cell;
  }

  // Stores a number in the shortest spelling that reads back exactly.
  template <typename Number>
  void PutNumber(size_t column, Number number) {
    if constexpr (std::is_floating_point_v<Number>) {
      if (plain_.size() <= column) plain_.resize(column + 1);
      plain_[column] = true;
    }
    std::array<char, 32> text{};
    Put(column, {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr});
  }

 private:
  bool begun_ = false;
  bool ended_ = false;
  std::string text_;
  std::vector<std::vector<Range>> columns_;  // Each cell's place in `text_`.
  std::vector<int64_t> positions_;
  std::vector<bool> plain_;  // For each column, whether it has had a float.
};

}  // namespace muster
