#pragma once

#include "coordinator/plan/plan_job.h"

namespace muster {

struct SeriesRequest {
  bool applies = false;  // A trained model, without training it.
  bool dry_run = false;
};

// Completes the plan of a forecasting job, whose kind and resolved spec are set, and whose schema
// is if it has a trained model. Errors begin with the key at fault.
absl::Status PlanSeries(DatasetStore& datasets, const StoredDataset::Gone& gone,
                        SeriesRequest request, PreparedJob& job);

}  // namespace muster
