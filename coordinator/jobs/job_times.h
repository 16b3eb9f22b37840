#pragma once

#include <string>
#include <vector>

#include "muster/v1/stored.pb.h"

// A job's time accounting, as pure functions. `now` is in seconds since the Unix epoch.
namespace muster {

// Adds to `job` what the worker of `seat` has measured, unless the report is a repeat. Returns the
// step and device events to publish.
std::vector<v1::Event> ApplyMeasured(const v1::Measured& measured, uint64_t seat,
                                     v1::StoredJob& job);

// Adds `after` less `before` to the job's account for `worker`. Accounts are kept by name, since a
// worker that comes back has a new seat.
void AddAccountDelta(const std::string& worker, const v1::WorkerAccount& before,
                     const v1::WorkerAccount& after, v1::StoredJob& job);

// The job's times up to `now`. `reported` has the times in the workers' result, or is empty.
v1::Finished TimesOf(const v1::StoredJob& job, const v1::StageSeconds& reported, double now);

// Puts each epoch's event after those of its steps.
void OrderByEpoch(std::vector<v1::Event>& events);

}  // namespace muster
