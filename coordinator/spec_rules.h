#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/status.h"
#include "muster/v1/spec.pb.h"

// The rules of a job spec, and its defaults. Every error begins with the key at fault.
namespace muster {

// Checks all that needs no data, and fills in every default but those of `data.task` and
// `train.loss`, which are filled only if the spec implies them.
absl::StatusOr<v1::JobSpec> ResolveSpec(v1::JobSpec spec);

// Checks the columns that `data` names against the training source's, and returns the features.
absl::StatusOr<std::vector<std::string>> SelectFeatures(const v1::DataSpec& data,
                                                        std::span<const std::string> columns);

}  // namespace muster
