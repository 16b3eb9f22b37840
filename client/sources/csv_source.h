#pragma once

#include "client/sources/source.h"

namespace muster {

// Reads CSV files one after another as columns of numbers and of text. The first rows of the first
// file settle the types, and the files' columns are matched by name.
absl::StatusOr<std::unique_ptr<Source>> OpenCsvSource(const SourceSpec& spec,
                                                      const ColumnHints& hints);

}  // namespace muster
