#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "coordinator/plan/auto_space.h"
#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// From a search's plan and a trial's number to the trial's settings and its job.

namespace muster {

// The value of each key that a trial varies. They depend on the seed and on `number` alone, unless
// there is a `timing`.
Json SettingsOf(const v1::JobPlan& search, int64_t number, const AutoTiming* timing);

// Returns the resolved `model` and `train` of a trial, or says why its settings make no job.
absl::StatusOr<v1::JobSpec> ResolveTrial(const v1::JobPlan& search, const Json& settings);

}  // namespace muster
