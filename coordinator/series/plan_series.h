#pragma once

#include "coordinator/prepare/prepare.h"

namespace muster {

// Completes the plan of a forecasting job, whose kind and resolved spec are set, and whose schema
// is if it applies a trained model. Errors begin with the key at fault.
absl::Status PlanSeries(DatasetStore& datasets, const StoredDataset::Gone& gone, bool dry_run,
                        PreparedJob& job);

}  // namespace muster
