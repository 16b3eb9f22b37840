#pragma once

#include "core/base/status.h"
#include "muster/v1/job.pb.h"

// Resolves the specs of jobs that start from a trained model, to apply, fine-tune or resume it.
namespace muster {

// Resolves the spec of a job that evaluates or predicts with `model`. The result is the model's
// spec, with the keys of `use` that matter for inference, and with no training data but a
// forecaster's history.
absl::StatusOr<v1::JobSpec> ResolveInferenceSpec(const v1::JobSpec& use,
                                                 const v1::TrainedModel& model);

// Resolves the spec of a job that fine-tunes `model`. The job inherits the keys that shape the
// model, and may not change them.
absl::StatusOr<v1::JobSpec> ResolveFineTuneSpec(v1::JobSpec spec, const v1::TrainedModel& model);

// Sets `plan`'s spec for a job that resumes from a checkpoint whose plan is `saved`. The schema,
// and keys that are left to their defaults, are the checkpoint's, since rules and defaults may have
// changed since. If the jobs differ too much for that, it sets no schema.
absl::Status ResolveResumed(const v1::JobSpec& spec, const v1::JobPlan& saved, v1::JobPlan& plan);

}  // namespace muster
