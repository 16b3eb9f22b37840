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

}  // namespace muster
