#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/sources/api/notes.h"
#include "client/sources/api/source_spec.h"
#include "core/data/block.h"

namespace muster {

// The interface of a format's reader: one file or query as named columns of cells, read once, a
// chunk of rows at a time. What the cells mean is left to ColumnReader, so that it is alike for
// every format. Errors say where they are. A Source owns the table, and one thread at a time may
// call it.
class Table {
 public:
  // How the table is written, as pairs such as {"format", "csv"}. A value may be empty.
  using Dialect = std::vector<std::pair<std::string, std::string>>;

  struct Description {
    std::string name;  // For messages.
    std::vector<std::string> columns;
    Dialect dialect;
    std::vector<std::string> unreadable;  // Columns of a type that Muster has no use for.
    char delimiter = 0;                   // For CSV.
    int index_columns = 0;                // How many leading columns have no name.
    bool header_unsure = false;           // Whether having no header is only a guess.
  };

  virtual ~Table() = default;

  const Description& description() const { return description_; }

  // Says which columns will be read, before the first Advance. A table may skip the others.
  virtual absl::Status Want(const std::vector<bool>& /*columns*/) { return absl::OkStatus(); }
  // Limits the rows of later chunks, which columns of lists would otherwise make large.
  void LimitChunks(int64_t rows) { most_rows_ = std::clamp<int64_t>(rows, 1, kMostRows); }
  // Moves on to the next chunk, and returns its number of rows: 0 at the end.
  virtual absl::StatusOr<int64_t> Advance() = 0;

  // One column of the chunk as trimmed text, which is empty for a null. Valid until Advance.
  virtual absl::Status Cells(int column, std::vector<std::string_view>& cells) = 0;
  // The type that the format gives a column, or kNone.
  virtual ColumnType DeclaredType(int /*column*/) const { return ColumnType::kNone; }
  // Reads a column that is declared as numbers, times or lists, without going through text. Returns
  // the numbers per row, which is 0 if no row has a list.
  virtual absl::StatusOr<int> Numbers(int /*column*/, std::vector<double>& /*numbers*/) {
    return absl::UnimplementedError("the format has only text");
  }

  // Reads a column that is declared as lists, which may differ in length. `ends` says where each
  // row's numbers end. A null list is `gap` missing numbers.
  virtual absl::Status RaggedLists(int /*column*/, int /*gap*/, std::vector<double>& /*numbers*/,
                                   std::vector<int64_t>& /*ends*/) {
    return absl::UnimplementedError("the format has only text");
  }
  // Reads a column of files' bytes, which are empty for a null. Valid until Advance. It fails with
  // UNIMPLEMENTED unless the column is binary.
  virtual absl::Status Images(int /*column*/, std::vector<std::string_view>& /*files*/) {
    return absl::UnimplementedError("the format has only text");
  }
  // Whether a program wrote a column's numbers, and so with a decimal point.
  virtual bool HasPlainNumbers(int /*column*/) const { return false; }
  // Has a column of dates that are stored as counts, as pandas' periods are, read as plain numbers.
  virtual void KeepCounts(int /*column*/) {}
  // Fills `offsets` with the UTC offset in seconds of each of `times`, the values of a column that
  // is declared as times, if the column has a time zone.
  virtual absl::Status Offsets(int /*column*/, std::span<const double> /*times*/,
                               std::vector<double>& /*offsets*/) {
    return absl::OkStatus();
  }

  // Returns the location of a row of the chunk, such as "a.csv:12" or "a.parquet, row 11". It may
  // be slow.
  virtual std::string Where(int64_t row) const = 0;
  // How much of the input has been read, from 0 to 1, if its size is known.
  virtual std::optional<double> Progress() const { return std::nullopt; }

 protected:
  static constexpr int64_t kMostRows = 100'000;

  Description description_;
  int64_t most_rows_ = kMostRows;
};

using TableOr = absl::StatusOr<std::unique_ptr<Table>>;

inline constexpr const char* kRaggedAdvice =
    " Lists of any length need a model of type torch, which takes them through model.inputs with "
    "shape: [-1].";

// How many values a chunk should hold at most.
inline constexpr int64_t kChunkValues = 1 << 20;

}  // namespace muster
