#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/base/logging.h"
#include "worker/link/block_cache.h"
#include "worker/link/orders.h"
#include "worker/link/worker_client.h"
#include "worker/meters/usage_watch.h"
#include "worker/task/agent_options.h"

// The parts of a worker that the code of a job may use.
namespace muster {

// The worker's counters over all its jobs, for /metrics. The training thread writes them, and any
// thread may read them.
struct Totals {
  std::atomic<int64_t> steps;
  std::atomic<int64_t> samples;
  std::atomic<double> data_wait_seconds;
};

// What a member borrows from its worker.
struct MemberContext {
  const AgentOptions& options;
  std::shared_ptr<WorkerClient> client;
  BlockCache& cache;
  Totals& totals;
  const UsageWatch& usage;
  Orders& orders;
  Log log;

  absl::Status Report(const v1::Seat& seat, v1::ReportRequest report,
                      const std::stop_token& stop) const {
    *report.mutable_seat() = seat;
    return client->Report(report, stop);
  }

  void AtTestPoint(std::string_view point) const {
    if (options.hooks.at_test_point) options.hooks.at_test_point(point);
  }
};

}  // namespace muster
