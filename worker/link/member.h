#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>

#include "core/wire/logging.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/link/agent_options.h"
#include "worker/link/block_cache.h"
#include "worker/link/worker_client.h"

namespace muster {

// Written by the training thread, and read by any.
struct Progress {
  std::atomic<int64_t> step;  // Of the current job.
  std::atomic<int64_t> steps_total;
  std::atomic<int64_t> samples_total;
};

// What a member borrows from its worker.
struct MemberContext {
  const AgentOptions& options;
  WorkerClient& client;
  BlockCache& cache;
  Progress& progress;
  uint64_t token;
  Log log;
};

// Plays one worker's part in a job: joins the group, loads the data, does the job's work, and
// reports the result or the error. Returns when the coordinator has it, or when `stop` is
// requested; fails only if the coordinator could not be told.
absl::Status RunMember(const MemberContext& context, const v1::Assignment& assignment,
                       const std::stop_token& stop);

}  // namespace muster
