#pragma once

#include "core/base/limits.h"
#include "core/base/status.h"
#include "muster/v1/job.pb.h"

// The rules of a job spec, and its defaults. Every error begins with the key at fault.
namespace muster {

// Checks all that needs no data, and fills in every default but those of `data.task` and
// `train.loss`, which are filled only if the spec implies them, and those that depend on the
// frequency of series.
absl::StatusOr<v1::JobSpec> ResolveSpec(v1::JobSpec spec);

// Checks and fills in `train`, `resources` and `log` again, after some of their keys have changed.
absl::Status ResolveAgain(v1::JobSpec& spec);

}  // namespace muster
