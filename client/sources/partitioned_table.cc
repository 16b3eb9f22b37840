#include <filesystem>

#include "arrow/util/uri.h"
#include "client/sources/file_formats.h"

namespace muster {
namespace {

class PartitionedTable : public Table {
 public:
  PartitionedTable(std::unique_ptr<Table> file, std::filesystem::path folder)
      : file_(std::move(file)) {
    description_ = file_->description();
    std::vector<std::string>& columns = description_.columns;
    own_ = static_cast<int>(columns.size());
    for (; folder.filename().native().find('=') != std::string::npos;
         folder = folder.parent_path()) {
      const std::string name = folder.filename();
      const std::string key = arrow::util::UriUnescape(name.substr(0, name.find('=')));
      const std::string value = arrow::util::UriUnescape(name.substr(name.find('=') + 1));
      if (std::ranges::count(columns, key) > 0) continue;
      columns.insert(columns.begin() + own_, key);
      values_.insert(values_.begin(), value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
    }
  }

  absl::Status Want(const std::vector<bool>& columns) override { return file_->Want(columns); }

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
  std::string Where(int64_t row) const override { return file_->Where(row); }
  std::optional<double> Progress() const override { return file_->Progress(); }

 private:
  std::unique_ptr<Table> file_;
  int own_ = 0;  // The file's columns, which come first.
  std::vector<std::string> values_;
  int64_t rows_ = 0;
};

}  // namespace

TableOr WithPartitions(const std::string& path, TableOr table) {
  MUSTER_RETURN_IF_ERROR(table.status());
  std::error_code ignored;
  return std::make_unique<PartitionedTable>(
      *std::move(table), std::filesystem::absolute(path, ignored).lexically_normal().parent_path());
}

}  // namespace muster
