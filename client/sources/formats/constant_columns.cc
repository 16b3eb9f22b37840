#include <filesystem>

#include "arrow/util/uri.h"
#include "client/sources/formats/file_formats.h"
#include "client/sources/formats/open_table.h"

namespace muster {
namespace {

// A file's table, with more columns that each have one value.
class ConstantColumns : public Table {
 public:
  explicit ConstantColumns(std::unique_ptr<Table> file) : file_(std::move(file)) {
    description_ = file_->description();
    own_ = static_cast<int>(description_.columns.size());
  }

  // Adds a constant column before those added so far, unless the table has a column of that name.
  void Prepend(const std::string& name, const std::string& value) {
    std::vector<std::string>& columns = description_.columns;
    if (std::ranges::count(columns, name) > 0) return;
    columns.insert(columns.begin() + own_, name);
    values_.insert(values_.begin(), value);
  }

  absl::Status Want(const std::vector<bool>& columns) override {
    return file_->Want({columns.begin(), columns.begin() + own_});
  }

  absl::StatusOr<int64_t> Advance() override {
    file_->LimitChunks(most_rows_);
    MUSTER_ASSIGN_OR_RETURN(rows_, file_->Advance());
    return rows_;
  }

  absl::Status Cells(int column, std::vector<std::string_view>& cells) override {
    if (column < own_) return file_->Cells(column, cells);
    cells.assign(rows_, values_[column - own_]);
    return absl::OkStatus();
  }

  ColumnType DeclaredType(int column) const override {
    return column < own_ ? file_->DeclaredType(column) : ColumnType::kNone;
  }
  absl::StatusOr<int> Numbers(int column, std::vector<double>& numbers) override {
    return file_->Numbers(column, numbers);
  }
  absl::Status RaggedLists(int column, int gap, std::vector<double>& numbers,
                           std::vector<int64_t>& ends) override {
    return file_->RaggedLists(column, gap, numbers, ends);
  }
  absl::Status Images(int column, std::vector<std::string_view>& files) override {
    return column < own_ ? file_->Images(column, files) : Table::Images(column, files);
  }
  bool HasPlainNumbers(int column) const override {
    return column >= own_ || file_->HasPlainNumbers(column);
  }
  void KeepCounts(int column) override {
    if (column < own_) file_->KeepCounts(column);
  }
  absl::Status Offsets(int column, std::span<const double> times,
                       std::vector<double>& offsets) override {
    return file_->Offsets(column, times, offsets);
  }
  std::string Where(int64_t row) const override { return file_->Where(row); }
  std::optional<double> Progress() const override { return file_->Progress(); }

 private:
  std::unique_ptr<Table> file_;
  int own_ = 0;  // The number of the file's own columns, which come first.
  std::vector<std::string> values_;
  int64_t rows_ = 0;
};

}  // namespace

TableOr WithPartitions(const std::string& path, TableOr table) {
  MUSTER_RETURN_IF_ERROR(table.status());
  auto whole = std::make_unique<ConstantColumns>(*std::move(table));
  std::error_code ignored;
  for (auto folder = std::filesystem::absolute(path, ignored).lexically_normal().parent_path();
       folder.filename().native().find('=') != std::string::npos; folder = folder.parent_path()) {
    const std::string name = folder.filename();
    const std::string value = arrow::util::UriUnescape(name.substr(name.find('=') + 1));
    whole->Prepend(arrow::util::UriUnescape(name.substr(0, name.find('='))),
                   value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
  }
  return whole;
}

std::unique_ptr<Table> WithFileColumns(const SourceSpec& spec, size_t file,
                                       std::unique_ptr<Table> table) {
  if (spec.file_columns.empty()) return table;
  auto whole = std::make_unique<ConstantColumns>(std::move(table));
  for (const SourceSpec::FileColumn& column : spec.file_columns) {
    whole->Prepend(column.name, column.values[file]);
  }
  return whole;
}

}  // namespace muster
