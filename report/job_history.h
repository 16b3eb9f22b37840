#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "muster/v1/job.pb.h"
#include "report/curve.h"

namespace muster {

// What a job's events add up to: all that `explain` and the report show.
struct JobHistory {
  // Consecutive epochs that used the same.
  struct EpochRun {
    int64_t first = 0;
    int64_t last = 0;
    int64_t samples = 0;  // These two are of each.
    int64_t batches = 0;
    int workers = 0;
    v1::LedgerState ledger = v1::LEDGER_STATE_UNSPECIFIED;
  };

  // One worker's device stats in one stage.
  struct DeviceUse {
    double seconds = 0;
    double cpu_percent = 0;  // The percents and the power are means over time.
    int64_t most_memory = 0;
    std::optional<double> gpu_percent;
    std::optional<double> gpu_watts;
    std::optional<int64_t> most_gpu_memory;
    std::optional<double> hottest;
  };

  // Over the seconds since the job's first event.
  struct DeviceCurves {
    Curve cpu_percent;
    Curve memory_bytes;
    Curve gpu_percent;
    Curve gpu_memory_bytes;
  };

  void Add(const v1::Event& event);
  // Adds what the coordinator knows beside the events.
  void Update(const v1::Job& job);

  // The same without the times from before `muster resume`, whose settings may have been others.
  JobHistory SinceResumed() const;

  double total_seconds() const;
  // What no stage has of that.
  double other_seconds() const;

  std::string job_id;
  std::string name;
  double submitted_at = 0;
  v1::Started started;
  v1::Placed placed;
  std::string waited_for;  // The last reason.
  // For a job that has not ended, its state and its times so far.
  v1::Finished finished;
  v1::Finished before_resuming;
  v1::StorageUse results_storage;

  // Rewinds take back their part of these.
  Curve train_loss;  // These three are by epoch.
  Curve val_loss;
  Curve lr;
  Curve step_loss;
  std::vector<EpochRun> epochs;
  int64_t passes = 0;

  int64_t validation_samples = 0;
  int64_t checkpoints = 0;  // These three are since it was last resumed.
  int64_t regroups = 0;
  int64_t rewinds = 0;
  // The first few hundred regroups, rewinds and resumptions, and as many notices.
  std::vector<v1::Event> changes;
  std::vector<std::string> notices;
  std::vector<v1::Preview> previews;
  std::map<std::pair<v1::Stage, std::string>, DeviceUse> device_use;
  std::map<std::string, DeviceCurves> device_curves;
};

}  // namespace muster
