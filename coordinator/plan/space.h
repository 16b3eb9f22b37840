#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"

// What the spaces of `model: auto` have in common.
namespace muster {

// The first trials are fixed guesses.
inline constexpr int kAutoGuesses = 6;

// What a search that has a budget of time knows as a trial begins.
struct AutoTiming {
  double work = 0;                 // The most that the trial may do; see WorkOf.
  std::vector<v1::Trial> leaders;  // The best first.
};

// Gives each key of `ladders` the next of `values`.
Json GuessOf(const Json& ladders, const Json& values);

// Moves about a third of the keys of `from` one step up or down. `ladders` has the values of each
// key, in order, and `guess` stands in for those that `from` lacks.
Json StepFrom(const Json& ladders, const Json& from, const Json& guess, uint64_t key);

// The settings of a leader that `key` draws, the best most often. There must be one.
Json DrawLeader(const std::vector<v1::Trial>& leaders, uint64_t key);

// Adds `own` to `settings`, but for the keys that the job gives or that `settings` has.
void AddUnlessGiven(const v1::JobPlan& search, const Json& own, Json& settings);

// As much of a trial's spec as WorkOf needs, or nothing if the settings are wrong. Resolving the
// trial will then say why.
std::optional<v1::JobSpec> SketchOf(const v1::JobPlan& search, const Json& settings);

// Whether `auto` decides how long its trials train, which it does unless the job says.
bool AutoSetsLengths(const v1::JobPlan& search);

inline double RowsOf(const v1::Split& split) { return static_cast<double>(split.ledger().count()); }

}  // namespace muster
