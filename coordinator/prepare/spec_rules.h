#pragma once

#include "core/status.h"
#include "muster/v1/job.pb.h"

// The rules of a job spec, and its defaults. Every error begins with the key at fault.
namespace muster {

inline constexpr int kMaxWorkers = 1024;

// Checks all that needs no data, and fills in every default but those of `data.task` and
// `train.loss`, which are filled only if the spec implies them, and those that depend on the
// frequency of series.
absl::StatusOr<v1::JobSpec> ResolveSpec(v1::JobSpec spec);

// The same for a job that applies `model`: the model's spec, with the keys of `use` that matter
// then, and with no training data but a forecaster's history.
absl::StatusOr<v1::JobSpec> ResolveUse(const v1::JobSpec& use, const v1::TrainedModel& model);

// The same for a job that trains on from `model`, whose keys it inherits where they shape the
// model.
absl::StatusOr<v1::JobSpec> ResolveHeir(v1::JobSpec spec, const v1::TrainedModel& model);

// Checks and fills in `train` and `resources` again, after some of their keys have changed.
absl::Status ResolveAgain(v1::JobSpec& spec);

}  // namespace muster
