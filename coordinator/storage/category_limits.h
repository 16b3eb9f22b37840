#pragma once

#include <string_view>

#include "core/base/limits.h"
#include "core/base/status.h"

// The errors for a column with too many categories. Ingest gives them during an upload, and
// FitFeatures when a job is prepared.
namespace muster {

inline absl::Status TooManyCategories(std::string_view column) {
  return Invalid("column \"", column, "\" has over ", kMaxCategories,
                 " categories. If it is an id or free text, add it to data.ignore.");
}

inline absl::Status CategoryNamesTooLong(std::string_view column) {
  return Invalid("the categories' names pass their limit of ", kMaxSchemaBytes >> 20,
                 " MiB in column \"", column, "\". If it is free text, add it to data.ignore.");
}

}  // namespace muster
