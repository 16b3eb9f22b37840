#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "core/rpc/metrics_endpoint.h"
#include "worker/task/agent_options.h"

namespace muster {

// A worker's control loop: it registers with the coordinator, sends heartbeats, and takes and
// leaves the seats that it is assigned. It owns the connection, the cache, and the thread that runs
// the job. While the coordinator is away, that job goes on.
class Agent {
 public:
  static absl::StatusOr<std::unique_ptr<Agent>> Create(const AgentOptions& options);
  virtual ~Agent() = default;

  // Runs the loop on the calling thread. Once `stop` is requested, it leaves its job without loss,
  // and returns. If a job will not stop when told to, it ends the process, which the supervisor
  // replaces. If the coordinator refuses the worker, it ends the process for good. `metrics` is the
  // HOST:PORT that the worker's /metrics listens on, or empty.
  virtual void Serve(const std::string& metrics, const std::stop_token& stop) = 0;

  // Any thread may call this.
  virtual std::vector<Metric> CollectMetrics() const = 0;
};

}  // namespace muster
