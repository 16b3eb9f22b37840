#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "arrow/type_fwd.h"
#include "client/sources/api/table.h"
#include "client/sources/formats/arrow_times.h"

namespace muster {

// The base class of Tables that Arrow decodes. It cuts a subclass's record batches into chunks.
class ArrowTable : public Table {
 public:
  absl::StatusOr<int64_t> Advance() final;
  absl::Status Cells(int column, std::vector<std::string_view>& cells) final;
  ColumnType DeclaredType(int column) const final { return types_[column]; }
  absl::StatusOr<int> Numbers(int column, std::vector<double>& numbers) final;
  absl::Status RaggedLists(int column, int gap, std::vector<double>& numbers,
                           std::vector<int64_t>& ends) final;
  absl::Status Images(int column, std::vector<std::string_view>& files) final;
  bool HasPlainNumbers(int column) const final { return types_[column] != ColumnType::kText; }
  void KeepCounts(int column) final;
  absl::Status Offsets(int column, std::span<const double> times,
                       std::vector<double>& offsets) final;
  std::string Where(int64_t row) const final;

 protected:
  using BatchOr = absl::StatusOr<std::shared_ptr<arrow::RecordBatch>>;

  // Returns the next record batch, or null at the end. A batch may lack the columns that are not
  // wanted.
  virtual BatchOr NextBatch() = 0;

  void Describe(const std::string& name, const std::string& format, const arrow::Schema& schema);
  int64_t rows_read() const { return rows_.end; }

 private:
  // Returns a column of the chunk, with dictionaries decoded and extension types unwrapped.
  absl::StatusOr<std::shared_ptr<arrow::Array>> Plain(int column) const;
  // Reads lists that must all have one length, and returns that.
  absl::StatusOr<int> EvenLists(int column, std::vector<double>& numbers);
  absl::StatusOr<std::shared_ptr<arrow::Array>> ListTexts(int column);
  absl::StatusOr<std::shared_ptr<arrow::Array>> Texts(int column);
  absl::Status Unreadable(int column) const;

  std::vector<ColumnType> types_;
  absl::flat_hash_map<int, Periods> periods_;  // By column.
  std::vector<bool> uuids_;
  std::shared_ptr<arrow::RecordBatch> rest_;  // What is left of the batch after the chunk.
  std::shared_ptr<arrow::RecordBatch> chunk_;
  Range rows_;
  std::vector<std::shared_ptr<arrow::Array>> texts_;  // For each column, what its cells point into.
  std::vector<std::shared_ptr<arrow::Array>> images_;  // What the chunk's images point into.
};

}  // namespace muster
