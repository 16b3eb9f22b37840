#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "muster/v1/job.pb.h"

// Automatic placement: pure functions that choose a job's device and number of workers from its
// measured step times.
namespace muster {

// Adds `timing` to `placed`, replacing any earlier timing with that device and number of workers.
void AddTiming(const v1::Timing& timing, v1::Placed& placed);
// Returns null if `placed` has no such timing.
const v1::Timing* FindTiming(const v1::Placed& placed, const std::string& device, int workers);

// A number of workers for a job, and the reason that is shown to the user.
struct WorkerChoice {
  int workers = 1;
  std::string reason;  // Empty while that many workers have yet to be timed.
};

// Chooses how many of the `available` workers a job with `workers: auto` should have. The number
// doubles for as long as that makes steps faster.
WorkerChoice ChooseWorkers(const v1::Placed& placed, int available, int64_t steps_left);

// Sets the device and the reason from one worker's timings of the CPU and of `accelerator`. `asked`
// is empty for `auto`. Returns a warning if what was asked for is much slower.
std::optional<std::string> ChooseDevice(const std::string& asked, const std::string& accelerator,
                                        v1::Placed& placed);

// Returns a warning if one worker would be much faster than the group. `waited` is the seconds of
// each step that a member spent waiting for the others.
std::optional<std::string> WarnIfGroupIsSlow(const v1::Timing& timing, double waited);

}  // namespace muster
