#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "coordinator/jobs/active_job.h"

// What a search does next, and how it divides its time. All of it is pure. The job must have its
// search loaded.

namespace muster {

// The time at which trials must end, so that the model is done when the budget is.
double DeadlineOf(const ActiveJob& job);

// The lowest trial that has neither ended nor begun, if the budget of trials has one and it is not
// far ahead of those that are settled.
std::optional<int64_t> NextTrialOf(const ActiveJob& job);

// The most seconds that a trial may take, if the search is `model: auto` with a budget of time.
// Zero means that too little is left for a trial.
std::optional<double> SecondsForTrial(const ActiveJob& job, int64_t number);

// Whether the search has only its model left to make.
bool IsReadyToConclude(const ActiveJob& job);

// Returns an error if the first trials have all failed, as the others then would.
std::string WhyHopeless(const ActiveSearch& search);

// The error of a search that has ended with no trial to make a model of.
std::string WhyNoModel(const ActiveSearch& search);

}  // namespace muster
