#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "core/base/stopwatch.h"
#include "core/order/step_plan.h"
#include "engine/train/fit_progress.h"
#include "engine/train/scoring.h"

namespace muster {

struct EarlyStopping {
  int64_t patience = 1;  // Epochs without a better validation loss that end the job.
  double min_delta = 0;
};

struct FitConfig {
  StepPlan plan;
  uint64_t seed = 0;
  bool shuffle = true;
  ScheduleConfig schedule;
  std::optional<EarlyStopping> early_stopping;  // Needs validation samples.
  bool by_shards = false;  // The training samples come from StreamByShards, which shuffles them.
  bool reproducible = false;
  bool skip_nonfinite = false;
};

// What the whole group did in an epoch.
struct EpochRecord {
  int64_t epoch = 0;  // Counts from 1.
  EpochSums sums;
  int workers = 1;  // At its end.
  std::optional<Scores> validation;
  std::optional<Ledger> final_pass;  // In the last epoch only: the pass in progress, maybe empty.

  double train_loss() const { return sums.loss / sums.weight; }
};

// What the whole group did in a step.
struct StepRecord {
  int64_t step = 0;  // Both count from 1.
  int64_t epoch = 0;
  int64_t samples = 0;
  int64_t own_samples = 0;  // This member's.
  double loss = 0;          // NaN if the step was skipped.
  double lr = 0;
  double seconds = 0;
};

// Called on the training thread, so it must be quick.
class FitObserver {
 public:
  virtual ~FitObserver() = default;
  virtual void OnStep(const StepRecord& /*record*/) {}
  // At the start of each validation, and at its end.
  virtual void OnValidating(bool /*validating*/) {}
  virtual void OnEpoch(const EpochRecord& /*record*/) {}
  // After each step, and any epoch that it ends. The members of a group call it equally often.
  virtual absl::Status BetweenSteps() { return absl::OkStatus(); }
};

struct FitResult {
  Tensors weights;                   // Those that the engine is left with.
  std::optional<Scores> validation;  // Of those weights.
};

// One member's training loop. Every decision comes from reduced values, so members stay in step
// without asking the coordinator. It borrows all that it is given.
class Trainer {
 public:
  struct Parts {
    Engine& engine;
    Samples& train;
    FitObserver& observer;
    Samples* validation = nullptr;
    Validator* validator = nullptr;  // Needed with validation samples.
  };

  Trainer(const FitConfig& config, Parts parts);

  // Trains to the job's end, with members that all have the same state. If the group fails or
  // `stop` is requested, the state is that of the last whole step, and another group can go on.
  absl::StatusOr<FitResult> Fit(Collective& group, const std::stop_token& stop);

  const FitProgress& progress() const { return progress_; }
  bool done() const;

  // False while a device is ahead of `progress`. It catches up at an epoch's end, or once told to.
  bool whole() const { return pushed_ == progress_.step; }
  void CatchUp() { catching_up_ = true; }

  // Only while it is whole.
  absl::StatusOr<FitState> Export() const;
  // The state may be of a job with fewer steps.
  absl::Status Import(FitState state);
  // For a state whose time was another job's.
  void ForgetTime() { progress_.fit_seconds = progress_.validate_seconds = 0; }

 private:
  // Ends a step, having begun those that may follow it.
  absl::Status Step(const Collective& group);
  absl::Status PushStep(const Collective& group);
  absl::Status PopStep();
  double RateOf(int64_t step) const {
    return schedule_.Rate(progress_.epochs, step, progress_.plateau);
  }
  // Validates, and makes the epoch's record.
  absl::Status EndEpoch(Collective& group, const std::stop_token& stop);
  absl::StatusOr<Scores> Validate(Collective& group, const std::stop_token& stop);
  absl::StatusOr<FitResult> Conclude(Collective& group, const std::stop_token& stop);
  // Whether this member computes a shard, or with `reproducible`, the positions that would be in
  // it.
  bool Owns(int shard, const Collective& group) const;
  // Adds the time since the last call to the epoch and to the fit, and returns it.
  double BookTime();

  FitConfig config_;
  Parts parts_;
  Schedule schedule_;
  std::unique_ptr<StepQueue> steps_;
  int64_t pushed_ = 0;  // The steps begun.
  bool catching_up_ = false;

  FitProgress progress_;
  Tensors best_weights_;
  Tensors last_weights_;               // Once the engine has the best in their place.
  std::optional<Scores> kept_scores_;  // Of the weights to keep, if this group scored them.
  std::optional<Stopwatch> clock_;

  std::vector<int64_t> positions_;
  std::vector<int64_t> indexes_;
};

}  // namespace muster
