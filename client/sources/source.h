#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "client/sources/column_reader.h"

namespace muster {

using ColumnHints = std::function<ColumnHint(const std::string& column)>;

// Consecutive rows of a source.
struct Chunk {
  int64_t rows = 0;
  std::vector<Column> columns;  // A column is of kNone until it has had a value.
  std::vector<ColumnValues> values;
  std::vector<std::vector<std::string_view>> kept;  // As they are written in the source.
};

// An iterator of typed rows, which is read once. Its files are matched by column name. Errors say
// where in the source they are.
class Source {
 public:
  // Reads just enough to know the columns' names.
  static absl::StatusOr<std::unique_ptr<Source>> Open(SourceSpec spec);

  const SourceSpec& spec() const { return spec_; }
  const std::vector<std::string>& names() const { return names_; }
  // The columns that hold the rows' names, as pandas and R write them.
  std::span<const std::string> index_columns() const {
    return std::span(names_).first(first_.index_columns);
  }
  // Names that several columns have, each with a message that says so. Those cannot be read.
  const std::map<std::string, std::string>& repeated() const { return repeated_; }
  // From before any of it was read.
  const std::string& stamps() const { return stamps_; }
  // Of its first file.
  const Table::Description& description() const { return first_; }

  // How its first file is read, as far as that is known yet.
  Table::Dialect Dialect() const;

  // Call once, before Next. Each chunk will also have the cells of the `kept` columns.
  absl::Status Start(const ColumnHints& hints, const std::vector<std::string>& kept = {});
  // Null at the end, before which there is a row. Valid until the next call.
  absl::StatusOr<const Chunk*> Next();

  // From 0 to 1, if the source's size is known.
  std::optional<double> Progress() const;
  // All of them, once the source is drained.
  std::vector<std::string> Notices() const { return shared_.notes.All(); }
  Habits FindHabits() const;
  bool IsDoubtful(size_t column) const { return readers_[column].doubtful(); }
  int64_t bad_rows() const { return shared_.notes.bad_rows(); }

 private:
  explicit Source(SourceSpec spec) : spec_(std::move(spec)) {}

  // Returns its columns' names.
  absl::StatusOr<std::vector<std::string>> OpenNextTable();
  absl::Status Match(const std::vector<std::string>& names);
  absl::Status ReadChunk(int64_t rows);
  void TakeOffsets(int64_t rows);
  void DropBadRows();

  const SourceSpec spec_;
  const std::string stamps_ = spec_.FileStamps();
  ColumnReader::Shared shared_{spec_};
  Table::Description first_;
  std::vector<std::string> names_;               // Each once.
  std::vector<std::string> first_names_;         // As the first table has them, until Start.
  std::map<std::string, std::string> repeated_;  // Of the table that is open.
  std::vector<ColumnReader> readers_;
  std::vector<size_t> kept_;  // Among `names_`.

  size_t tables_opened_ = 0;
  std::unique_ptr<Table> table_;
  std::vector<int> places_;  // Of `names_` in the table.
  Chunk chunk_;
  int64_t most_rows_ = kChunkValues;
  bool any_rows_ = false;
};

}  // namespace muster
