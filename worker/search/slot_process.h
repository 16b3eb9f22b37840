#pragma once

#include <stop_token>

#include <absl/status/status.h>

#include "muster/v1/worker_service.pb.h"
#include "worker/task/agent_options.h"

// A slot in a process of its own. Users' models need one each, since LibTorch has one random
// generator in a process, and since one that crashes must not take the other trials with it.
//
// The process is the worker's own program and command line, with kSlotFlag. It reads its assignment
// from standard input, and cuts its trial short when that closes.

namespace muster {

inline constexpr const char* kSlotFlag = "--trial-slot";

// Keeps a process running for a slot until `end`, or until its search is over.
absl::Status SuperviseSlot(int number, const v1::Assignment& assignment, const std::stop_token& cut,
                           const std::stop_token& end);

// The main function of that process.
absl::Status RunSlotProcess(int number, const AgentOptions& options);

}  // namespace muster
