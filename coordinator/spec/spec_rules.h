#pragma once

#include "core/base/limits.h"
#include "core/base/status.h"
#include "muster/v1/job.pb.h"

// Validation and defaults of a job spec. To resolve a spec is to check it and fill in its defaults.
// Every error begins with the key at fault.
namespace muster {

// Makes every check that needs no data, and fills in the defaults. `data.task` and `train.loss` are
// filled in only if the spec implies them, and keys that depend on the frequency of series are left
// for later.
absl::StatusOr<v1::JobSpec> ResolveSpec(v1::JobSpec spec);

// Checks and fills in `train`, `resources` and `log` again, after some of their keys have changed.
absl::Status ResolveChangedKeys(v1::JobSpec& spec);

}  // namespace muster
