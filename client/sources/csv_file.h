#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/wire/files.h"

namespace arrow::csv {
class BlockParser;
}

namespace muster {

// Splits one CSV file into cells with Arrow's parser, about a megabyte of rows at a time. It reads
// forwards only, so the file may be a pipe. Blank lines are skipped; a ragged row is an error.
class CsvFile {
 public:
  // Reads the first rows, of which there is at least one. `path` may be kStandardInput.
  static absl::StatusOr<CsvFile> Open(const std::string& path, std::optional<char> delimiter);

  CsvFile(CsvFile&& other) noexcept;
  CsvFile& operator=(CsvFile&& other) noexcept;
  ~CsvFile();

  // Moves on to the next rows. There are none at the end of the file.
  absl::Status Advance();

  const std::string& name() const { return file_.name(); }
  int rows() const;
  int columns() const { return columns_; }

  // One column of the current rows, trimmed. Valid until Advance.
  std::vector<std::string_view> Cells(int column) const;

  // "name:line" of one of the current rows. Slow: for errors.
  std::string Where(int row) const;

 private:
  explicit CsvFile(File file);

  absl::Status Fill();
  absl::Status Parse();
  std::string WhereOffset(size_t offset) const;

  File file_;
  bool ended_ = false;
  char delimiter_ = ',';
  char newline_ = '\n';
  int columns_ = -1;
  std::string text_;   // From the first of the current rows on.
  size_t parsed_ = 0;  // The bytes of `text_` that they take.
  int64_t lines_ = 0;  // Before `text_`.
  std::unique_ptr<arrow::csv::BlockParser> parser_;
};

}  // namespace muster
