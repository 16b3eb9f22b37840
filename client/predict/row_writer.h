#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/predict/kept_columns.h"
#include "core/base/files.h"

namespace muster {

// A writer of a CSV or Parquet table, each of whose rows is some texts and then some numbers. One
// thread at a time may call it.
class RowWriter {
 public:
  struct Layout {
    std::vector<std::string> names;
    std::vector<TextType> types;  // The types of the leading columns, which come as texts.
    bool list = false;            // The numbers are all in the last column, as a list of float32.
  };

  // A writer borrows `file`.
  static absl::StatusOr<std::unique_ptr<RowWriter>> Csv(File& file, const Layout& layout);
  static absl::StatusOr<std::unique_ptr<RowWriter>> Parquet(File& file, const Layout& layout);

  virtual ~RowWriter() = default;
  virtual absl::Status Write(std::span<const std::string> texts,
                             std::span<const double> numbers) = 0;
  virtual absl::Status Finish() = 0;
};

}  // namespace muster
