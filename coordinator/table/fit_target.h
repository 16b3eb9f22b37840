#pragma once

#include <string>
#include <vector>

#include "coordinator/storage/stored_dataset.h"
#include "core/data/features.h"
#include "muster/v1/spec.pb.h"

// Analysis of a table's target column: the task, the classes and their weights. Errors begin with
// the key at fault.
namespace muster {

// Returns the target, not yet scaled, and infers the task unless `data` gives it. The target has
// categories only for classification. Classes come from all of `rows`, held-out ones included.
absl::StatusOr<Feature> FindTarget(const v1::DataSpec& data, StoredDataset& dataset,
                                   const Selection& rows);

// Calls `visit` with the targets and weights of `rows`, a block's worth at a time, and no features.
absl::Status ForEachTarget(const v1::DataSpec& data, const Feature& target, StoredDataset& dataset,
                           const Selection& rows,
                           const std::function<void(const EncodedRows&)>& visit);

// Checks the targets and weights of the training rows. Rewrites `data.class_weights` with the
// classes' canonical names, and computes the weights if `data` asks for balanced classes.
absl::Status ResolveClassWeights(const Feature& target, StoredDataset& dataset,
                                 const Selection& train, v1::DataSpec& data);

}  // namespace muster
