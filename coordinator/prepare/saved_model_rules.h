#pragma once

#include "core/status.h"
#include "muster/v1/job.pb.h"

// The specs of jobs that begin with a trained model.
namespace muster {

// As ResolveSpec, for a job that applies `model`: the model's spec, with the keys of `use` that
// matter then, and with no training data but a forecaster's history.
absl::StatusOr<v1::JobSpec> ResolveUse(const v1::JobSpec& use, const v1::TrainedModel& model);

// The same for a job that trains on from `model`, whose keys it inherits where they shape the
// model.
absl::StatusOr<v1::JobSpec> ResolveHeir(v1::JobSpec spec, const v1::TrainedModel& model);

}  // namespace muster
