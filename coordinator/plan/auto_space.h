#pragma once

#include <cstdint>
#include <vector>

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// The settings that `model: auto` tries on a table. Its first trials are fixed guesses. Each later
// one takes a few random steps from a guess or, under a budget of time, from a trial that leads.

namespace muster {

inline constexpr int kAutoGuesses = 6;

// What a search that has a budget of time knows as a trial begins.
struct AutoTiming {
  double work = 0;                 // The most that the trial may do; see WorkOf.
  std::vector<v1::Trial> leaders;  // The best first.
};

// What `steps` steps of a trial cost: about its weights times the samples that it draws.
double WorkOf(const v1::JobPlan& search, const v1::JobSpec& trial, int64_t steps);

// Whether it decides how long its trials train, which it does unless the job says.
bool AutoSetsLengths(const v1::JobPlan& search);

// Adds a trial's settings, but for the keys that the job gives or that `settings` has. `timing` is
// null without a budget of time.
void AddAutoSettings(const v1::JobPlan& search, int64_t number, const AutoTiming* timing,
                     Json& settings);

}  // namespace muster
