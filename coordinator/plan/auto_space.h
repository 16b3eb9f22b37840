#pragma once

#include <cstdint>

#include "coordinator/plan/space.h"
#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// The settings that `model: auto` tries on a table. Its first trials are fixed guesses. Each later
// one takes a few random steps from a guess or, under a budget of time, from a trial that leads.
// For series, these functions turn to series_space.h.

namespace muster {

// What `steps` steps of a trial cost: about its weights times the samples that it draws.
double WorkOf(const v1::JobPlan& search, const v1::JobSpec& trial, int64_t steps);

// Adds a trial's settings, but for the keys that the job gives or that `settings` has. `timing` is
// null without a budget of time.
void AddAutoSettings(const v1::JobPlan& search, int64_t number, const AutoTiming* timing,
                     Json& settings);

}  // namespace muster
