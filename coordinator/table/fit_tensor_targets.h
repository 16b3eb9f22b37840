#pragma once

#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/schema.h"
#include "muster/v1/spec.pb.h"

// Analysis of a target of several values: several columns, or a column of lists.
namespace muster {

bool HasTensorTargets(const v1::DataSpec& data, const Dataset& dataset);

// Returns Schema::targets, scaled by the rows of `train`, and sets the task unless `spec` gives it.
// Errors begin with the key at fault.
absl::StatusOr<std::vector<Feature>> FitTensorTargets(v1::JobSpec& spec, StoredDataset& dataset,
                                                      const Selection& train);

}  // namespace muster
