#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "muster/v1/job.pb.h"

// What a job's timed steps say of where it should run. All of it is pure.
namespace muster {

// Replaces any timing of the same device and workers.
void AddTiming(const v1::Timing& timing, v1::Placed& placed);
const v1::Timing* FindTiming(const v1::Placed& placed, const std::string& device, int workers);

struct WorkerChoice {
  int workers = 1;
  std::string reason;  // Empty while that many have yet to be timed.
};

// For `workers: auto`, of `available` workers. It doubles them for as long as that pays.
WorkerChoice ChooseWorkers(const v1::Placed& placed, int available, int64_t steps_left);

// Sets the device and the reason from one worker's timings of the CPU and of `accelerator`. `asked`
// is empty for `auto`. Returns a warning if what was asked for is much slower.
std::optional<std::string> ChooseDevice(const std::string& asked, const std::string& accelerator,
                                        v1::Placed& placed);

// A warning, if one worker would be much faster than the group. `waited` is the part of its step
// that a member spent on the others.
std::optional<std::string> JudgeGroup(const v1::Timing& timing, double waited);

}  // namespace muster
