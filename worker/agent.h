#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "core/rpc/metrics_endpoint.h"
#include "worker/job/agent_options.h"

namespace muster {

// Keeps one worker registered, and doing what the coordinator says. While the coordinator is away,
// the job that it holds goes on.
class Agent {
 public:
  static absl::StatusOr<std::unique_ptr<Agent>> Create(const AgentOptions& options);
  virtual ~Agent() = default;

  // Once `stop` is requested, it leaves its job without loss, and returns. If a job will not stop
  // when told to, it ends the process, for the supervisor to replace. So it does, for good, if the
  // coordinator refuses it. `metrics` is the HOST:PORT that its /metrics listens on, or empty.
  virtual void Serve(const std::string& metrics, const std::stop_token& stop) = 0;

  // Any thread may call this.
  virtual std::vector<Metric> CollectMetrics() const = 0;
};

}  // namespace muster
