#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Whether a column holds the row index that pandas or R wrote beside the data. Such an index often
// follows the order of the labels, and would leak them.
bool IsIndexColumn(const v1::DataSpec& data, std::string_view name);

// Checks the columns that `data` names against the training source's, and returns the features.
// Every error begins with the key at fault.
absl::StatusOr<std::vector<std::string>> SelectFeatures(const v1::DataSpec& data,
                                                        std::span<const std::string> columns);

}  // namespace muster
