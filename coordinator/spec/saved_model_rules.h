#pragma once

#include "core/base/status.h"
#include "muster/v1/job.pb.h"

// The specs of jobs that begin with a trained model.
namespace muster {

// As ResolveSpec, for a job that applies `model`: the model's spec, with the keys of `use` that
// matter then, and with no training data but a forecaster's history.
absl::StatusOr<v1::JobSpec> ResolveInferenceSpec(const v1::JobSpec& use,
                                                 const v1::TrainedModel& model);

// The same for a job that trains on from `model`, whose keys it inherits where they shape the
// model.
absl::StatusOr<v1::JobSpec> ResolveFineTuneSpec(v1::JobSpec spec, const v1::TrainedModel& model);

// Sets the spec of a job that goes on from a checkpoint whose plan is `saved`. Keys that are left
// to their defaults, and the schema, are the checkpoint's, since rules and defaults may have
// changed since. If the jobs differ too much for that, it sets no schema.
absl::Status ResolveResumed(const v1::JobSpec& spec, const v1::JobPlan& saved, v1::JobPlan& plan);

}  // namespace muster
