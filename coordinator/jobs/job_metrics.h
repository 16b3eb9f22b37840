#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/rpc/metrics_endpoint.h"
#include "muster/v1/stored.pb.h"

namespace muster {

// The coordinator's Prometheus metrics about jobs. Only running jobs and the last few to end have
// series of their own, so the number of series is bounded. JobTable owns it, and one thread at a
// time may call it.
class JobMetrics {
 public:
  static constexpr size_t kEndedJobsKept = 20;

  // Counts a job that was stored before the coordinator started.
  void Count(v1::JobState state) { ++jobs_[state]; }

  // Updates the metrics for one stored change. `before` is empty for a new job.
  void Observe(const v1::StoredJob& before, const v1::StoredJob& after,
               std::span<const v1::Event> events);

  // Takes a job that has been removed out of the metrics.
  void Forget(const v1::Job& job);

  std::vector<Metric> Collect() const;

 private:
  // The values of one job's own series.
  struct Progress {
    std::string name;
    double samples = 0;
    v1::EpochStats last;
    // The latest device stats, by worker and stage.
    std::map<std::pair<std::string, v1::Stage>, v1::DeviceStats> devices;
  };

  std::map<v1::JobState, double> jobs_;
  std::map<std::string, double> stage_seconds_;
  v1::StepSeconds step_seconds_;
  std::map<std::string, Progress> progress_;
  std::deque<std::string> ended_;
  double regroups_ = 0;
  double paused_seconds_ = 0;
  double rewinds_ = 0;
  double checkpoints_ = 0;
};

}  // namespace muster
