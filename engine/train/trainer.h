#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "core/base/stopwatch.h"
#include "core/order/step_plan.h"
#include "engine/api/exchange_config.h"
#include "engine/api/feed.h"
#include "engine/train/batch_sampler.h"
#include "engine/train/fit_progress.h"
#include "engine/train/scoring.h"

// The training loop, with its settings and the records that it reports.
namespace muster {

struct EarlyStopping {
  int64_t patience = 1;  // Epochs without a better watched score that end the job.
  double min_delta = 0;
};

// The validation score by which a job keeps its best weights, and stops early.
struct WatchedScore {
  std::string name = "loss";
  bool higher_is_better = false;
};

// The settings of one training run.
struct FitConfig {
  StepPlan plan;
  uint64_t seed = 0;
  bool shuffle = true;
  ScheduleConfig schedule;
  std::optional<EarlyStopping> early_stopping;  // Needs validation samples.
  bool by_shards = false;  // The training samples come from StreamByShards, which shuffles them.
  bool reproducible = false;
  bool skip_nonfinite = false;
  std::optional<WatchedScore> keep_best;  // Early stopping implies it. Needs validation samples.
  bool averages = false;    // The engine has a moving average, which is what is scored and kept.
  ExchangeConfig exchange;  // For whoever makes the group that Fit is given.

  bool keeps_best() const { return keep_best || early_stopping; }
};

// What the whole group did in an epoch.
struct EpochRecord {
  int64_t epoch = 0;  // Counts from 1.
  EpochSums sums;
  int workers = 1;  // The group's size at the epoch's end.
  std::optional<Scores> validation;
  std::optional<Ledger> final_pass;  // In the last epoch only: the pass in progress, maybe empty.
  std::optional<Ledger> open_pass;   // The same in every epoch, if the source is live.

  double train_loss() const { return sums.loss / sums.weight; }
};

// What the whole group did in a step.
struct StepRecord {
  int64_t step = 0;  // `step` and `epoch` count from 1.
  int64_t epoch = 0;
  int64_t samples = 0;
  int64_t own_samples = 0;  // The samples that this member computed.
  double loss = 0;          // NaN if the step was skipped.
  double lr = 0;
  double seconds = 0;
};

// The callbacks of a training run. They are called on the training thread, so they must be quick.
class FitObserver {
 public:
  virtual ~FitObserver() = default;
  virtual void OnStep(const StepRecord& /*record*/) {}
  // Called with true at the start of each validation, and with false at its end.
  virtual void OnValidating(bool /*validating*/) {}
  virtual void OnEpoch(const EpochRecord& /*record*/) {}
  // Called after each step, and after any epoch that it ends. The members of a group call it
  // equally often.
  virtual absl::Status BetweenSteps() { return absl::OkStatus(); }
  // Called again and again while a live source has not given the next step, with none under way.
  virtual absl::Status WhileStarved() { return absl::OkStatus(); }
};

struct FitResult {
  Tensors weights;                   // The weights that the engine is left with.
  std::optional<Scores> validation;  // The validation scores of `weights`.
};

// One member's training loop. Every decision comes from reduced values, so members stay in step
// without asking the coordinator. It borrows all its Parts. One thread at a time may call it.
class Trainer {
 public:
  struct Parts {
    Engine& engine;
    Samples& train;
    FitObserver& observer;
    Samples* validation = nullptr;
    Validator* validator = nullptr;  // Needed with validation samples.
    Feed* feed = nullptr;            // Needed with a live plan.
  };

  Trainer(const FitConfig& config, Parts parts);

  // Trains to the job's end, with members that all have the same state. If the group fails or
  // `stop` is requested, the state is that of the last whole step, and another group can go on.
  absl::StatusOr<FitResult> Fit(Collective& group, const std::stop_token& stop);

  // Ends training where Fit was stopped, with the weights that a job of that length would keep.
  absl::StatusOr<FitResult> EndNow(Collective& group, const std::stop_token& stop);

  const FitProgress& progress() const { return progress_; }
  bool done() const;

  // Whether no step is under way, so that the engine's state matches progress(). A device that runs
  // ahead catches up at an epoch's end, or after CatchUp.
  bool whole() const { return pushed_ == progress_.step; }
  void CatchUp() { catching_up_ = true; }

  // Returns the training state. Call it only while whole() is true.
  absl::StatusOr<FitState> Export() const;
  // Replaces the training state. `state` may come from a job with fewer steps.
  absl::Status Import(FitState state);
  // Zeroes the times, after importing a state from another job.
  void ResetTimes() { progress_.fit_seconds = progress_.validate_seconds = 0; }

 private:
  // Waits until a live source has given the next step.
  absl::Status AwaitSource(const std::stop_token& stop);
  // Pushes as many steps as may be under way, and then pops the oldest.
  absl::Status Step();
  absl::Status PushStep();
  absl::Status PopStep();
  std::span<const Rate> RatesOf(int64_t step) {
    return schedule_.Rates(progress_.epochs, step, progress_.plateau);
  }
  // Validates, and makes the epoch's record.
  absl::Status EndEpoch(Collective& group, const std::stop_token& stop);
  absl::StatusOr<Scores> Validate(Collective& group, const std::stop_token& stop);
  // Validates the weights that would be kept now: the moving average, if there is one.
  absl::StatusOr<Scores> ValidateCandidate(Collective& group, const std::stop_token& stop);
  absl::StatusOr<Tensors> ExportCandidate() const;
  // Returns the watched score, negated if higher is better.
  absl::StatusOr<double> Badness(const Scores& scores) const;
  // Gives the engine the weights to keep, and makes the result.
  absl::StatusOr<FitResult> Conclude(Collective& group, const std::stop_token& stop);

  // Adds the time since the last call to the epoch and to the fit, and returns it.
  double RecordElapsedTime();

  FitConfig config_;
  Parts parts_;
  Schedule schedule_;
  BatchSampler sampler_;
  std::unique_ptr<StepQueue> steps_;
  int64_t pushed_ = 0;  // The steps begun.
  bool catching_up_ = false;

  FitProgress progress_;
  Tensors best_weights_;
  Tensors last_weights_;  // The last weights, once the engine has others in their place.
  // The scores of the weights to keep, if this group computed them.
  std::optional<Scores> kept_scores_;
  std::optional<Stopwatch> clock_;
};

}  // namespace muster
