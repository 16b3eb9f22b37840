#pragma once

#include <string>
#include <vector>

#include "worker/task/agent_options.h"

// Finds this machine's devices, resolves --device, and opens a worker's device.
namespace muster {

// This machine's devices besides the CPU. A child process looks, so that this one may still fork.
std::vector<std::string> FindDevices(const Hooks& hooks);

// Returns the device of each worker to start, for the value of --device. If the machine lacks that
// device, the error lists those that it has.
absl::StatusOr<std::vector<std::string>> ResolveDevices(const std::string& flag,
                                                        const Hooks& hooks);

// Opens the device that `options` names, unless it is the CPU, and checks it. Call it before any
// thread starts.
absl::Status StartDevice(AgentOptions& options);

}  // namespace muster
