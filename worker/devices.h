#pragma once

#include <string>
#include <vector>

#include "worker/job/agent_options.h"

// What --device comes to.
namespace muster {

// This machine's devices besides the CPU. A child process looks, so that this one may still fork.
std::vector<std::string> FindDevices(const Hooks& hooks);

// The device of each worker to start. It fails, and lists what there is, if one is absent.
absl::StatusOr<std::vector<std::string>> ResolveDevices(const std::string& flag,
                                                        const Hooks& hooks);

// Opens the device that `options` names, unless it is the CPU, and checks it. Call it before any
// thread starts.
absl::Status StartDevice(AgentOptions& options);

}  // namespace muster
