#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "core/ledger.h"
#include "core/step_plan.h"
#include "worker/engine/engine.h"
#include "worker/engine/schedule.h"
#include "worker/engine/scoring.h"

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
  bool by_lanes = false;  // The training samples come from StreamByLanes, which shuffles them.
};

// Consecutive passes with the same ledger.
struct PassRun {
  Ledger ledger;
  int64_t passes = 0;
};

// What the whole group did in an epoch. Every member arrives at the same record, but for `seconds`.
struct EpochRecord {
  int64_t epoch = 0;  // Counts from 1.
  int64_t batches = 0;
  int64_t samples = 0;
  double train_loss = 0;
  double last_train_loss = 0;
  double lr = 0;
  double seconds = 0;
  std::optional<Scores> validation;
  std::vector<PassRun> passes;       // Those that ended in the epoch.
  std::optional<Ledger> final_pass;  // In the last epoch only: the pass in progress, maybe empty.
};

// Called on the training thread, so it must be quick.
class FitObserver {
 public:
  virtual ~FitObserver() = default;
  // `step` steps are done, and this member computed `samples` of the last.
  virtual void OnStep(int64_t step, int64_t samples) = 0;
  virtual absl::Status OnEpoch(EpochRecord record) = 0;
};

struct FitResult {
  int64_t epochs = 0;
  std::optional<int64_t> best_epoch;  // With early stopping.
  Tensors weights;                    // Those that the engine is left with.
  std::optional<Scores> validation;   // Of those weights.
  double fit_seconds = 0;             // From the first step to the last, less validation.
  double validate_seconds = 0;
  double wait_seconds = 0;  // The part of fit_seconds that went on waiting for data.
};

// One member's training loop. Every decision comes from reduced values, so members stay in step
// without asking the coordinator. It borrows all that it is given.
class Trainer {
 public:
  struct Parts {
    Engine& engine;
    Collective& group;
    Samples& train;
    Samples* validation;  // May be null.
    Validator& validator;
    FitObserver& observer;
    std::stop_token stop;
  };

  Trainer(const FitConfig& config, Parts parts);

  // Call once.
  absl::StatusOr<FitResult> Fit();

 private:
  // A step's sums over the whole group.
  struct Tally {
    double loss;
    double weight;
    Ledger ledger;
  };

  absl::StatusOr<EpochRecord> TrainEpoch(int64_t epoch);
  absl::StatusOr<Tally> Step(int64_t step, double lr);
  absl::Status GatherSlice(int64_t step);
  // Notes whether these are the best weights so far, and returns whether to stop early.
  absl::StatusOr<bool> Judge(const EpochRecord& record);

  FitConfig config_;
  Parts parts_;

  Schedule schedule_;
  Ledger pass_ledger_;
  int64_t steps_ = 0;
  int64_t updates_ = 0;  // Fewer, if some batches were wholly masked.
  Patience patience_;
  Tensors best_weights_;
  FitResult result_;

  std::vector<int64_t> indexes_;
  Batch batch_;
};

}  // namespace muster
