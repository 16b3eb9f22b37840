#pragma once

#include <vector>

#include "muster/v1/stored.pb.h"

// What the coordinator keeps of a job's time. Pure: `now` is in seconds since the Unix epoch.
namespace muster {

// Takes in what the worker of a seat has measured, unless it is a repeat. Returns its events.
std::vector<v1::Event> TakeMeasured(const v1::Measured& measured, uint64_t seat,
                                    v1::StoredJob& job);

// The job's times up to now. `reported` are those of the workers' result, if there is one.
v1::Finished TimesOf(const v1::StoredJob& job, const v1::StageSeconds& reported, double now);

// Puts each epoch's event after those of its steps.
void OrderByEpoch(std::vector<v1::Event>& events);

}  // namespace muster
