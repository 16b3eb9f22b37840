#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/features.h"
#include "muster/v1/spec.pb.h"

// What a job learns from its target column. Errors begin with the key at fault.
namespace muster {

// Infers the task unless `data` gives it: the result has categories just when that is
// classification, and is not scaled yet. Classes come from all of `rows`, held-out ones included.
absl::StatusOr<Feature> FindTarget(const v1::DataSpec& data, StoredDataset& dataset,
                                   const Selection& rows);

// Calls `visit` with the targets and weights of `rows`, a block's worth at a time, and no features.
absl::Status ForEachTarget(const v1::DataSpec& data, const Feature& target, StoredDataset& dataset,
                           const Selection& rows,
                           const std::function<void(const EncodedRows&)>& visit);

// Checks the targets and weights of the training rows, and leaves `data.class_weights` with the
// classes' own names and, if they were to be balanced, their weights.
absl::Status WeighTargets(const Feature& target, StoredDataset& dataset, const Selection& train,
                          v1::DataSpec& data);

}  // namespace muster
