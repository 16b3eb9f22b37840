#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/predict/kept_columns.h"
#include "core/base/files.h"

namespace muster {

// Writes a table whose rows are some texts and then some numbers.
class RowWriter {
 public:
  struct Layout {
    std::vector<std::string> names;
    std::vector<TextType> types;  // Of the first columns, which are texts.
  };

  // Both borrow `file`.
  static absl::StatusOr<std::unique_ptr<RowWriter>> Csv(File& file, const Layout& layout);
  static absl::StatusOr<std::unique_ptr<RowWriter>> Parquet(File& file, const Layout& layout);

  virtual ~RowWriter() = default;
  virtual absl::Status Write(std::span<const std::string> texts,
                             std::span<const double> numbers) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace muster
