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
#include "report/trial_text.h"

namespace muster {

// A job's history, folded from its events. It holds all that `muster explain` and the HTML report
// show. One thread at a time may call it.
struct JobHistory {
  // Consecutive epochs that are equal in their samples, batches, workers and ledger state.
  struct EpochRun {
    int64_t first = 0;
    int64_t last = 0;
    int64_t samples = 0;  // Per epoch.
    int64_t batches = 0;  // Per epoch.
    int workers = 0;
    v1::LedgerState ledger = v1::LEDGER_STATE_UNSPECIFIED;
  };

  // One worker's device stats in one stage.
  struct DeviceUse {
    double seconds = 0;
    double cpu_percent = 0;  // The percents and the power are means over time.
    int64_t peak_memory = 0;
    std::optional<double> gpu_percent;
    std::optional<double> gpu_watts;
    std::optional<int64_t> peak_gpu_memory;
    std::optional<double> peak_celsius;
  };

  // One worker's device stats over time. `x` is the seconds since the job was submitted.
  struct DeviceCurves {
    Curve cpu_percent;
    Curve memory_bytes;
    Curve gpu_percent;
    Curve gpu_memory_bytes;
  };

  void Add(const v1::Event& event);
  // Adds what the coordinator knows beside the events.
  void Update(const v1::Job& job);

  // A copy without the times from before the last `muster resume`, when the settings may have been
  // different.
  JobHistory SinceResumed() const;

  double total_seconds() const;
  // The part of total_seconds() that belongs to no stage.
  double other_seconds() const;

  std::string job_id;
  std::string name;
  double submitted_at = 0;
  v1::Started started;
  v1::Placed placed;
  std::string waited_for;  // The last reason why the job waited in the queue.
  // The job's result or, if it has not ended, its state and its times so far.
  v1::Finished finished;
  v1::Finished before_resuming;  // What `finished` was when the job was last resumed.
  v1::StorageUse results_storage;

  // A rewind drops the undone steps and epochs from the curves and from `epochs`.
  Curve train_loss;  // By epoch.
  Curve val_loss;    // By epoch.
  Curve lr;          // By epoch.
  Curve step_loss;   // By step.
  std::vector<EpochRun> epochs;
  int64_t passes = 0;

  int64_t validation_samples = 0;
  // Checkpoints, regroups and rewinds are counted since the job was last resumed.
  int64_t checkpoints = 0;
  int64_t regroups = 0;
  int64_t rewinds = 0;
  // The first few hundred regroups, rewinds and resumptions, and as many notices.
  std::vector<v1::Event> changes;
  std::vector<std::string> notices;
  std::vector<v1::Preview> previews;
  TrialsByNumber trials;
  std::map<std::pair<v1::Stage, std::string>, DeviceUse> device_use;
  std::map<std::string, DeviceCurves> device_curves;
};

}  // namespace muster
