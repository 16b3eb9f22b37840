#pragma once

#include <cstdint>
#include <vector>

#include "core/order/ledger.h"
#include "engine/api/tensors.h"
#include "engine/train/schedule.h"

// The state of a training run, as a checkpoint saves it.
namespace muster {

// Consecutive passes that have equal ledgers.
struct PassRun {
  Ledger ledger;
  int64_t passes = 0;
};

// What an epoch's steps add up to.
struct EpochSums {
  int64_t batches = 0;
  int64_t samples = 0;
  int64_t skipped = 0;
  double loss = 0;
  double weight = 0;
  double last_loss = 0;  // The mean over the last batch that was not skipped.
  double lr = 0;         // The learning rate at the last step.
  double seconds = 0;
  std::vector<PassRun> passes;  // The passes that ended in the epoch.
};

// Where training stands. Members at the same step and epoch agree on all of it but the seconds.
struct FitProgress {
  int64_t step = 0;     // The steps done.
  int64_t epochs = 0;   // The epochs whose records are made.
  int64_t updates = 0;  // The optimizer steps: `step`, less any skipped or wholly masked.
  int64_t skipped = 0;
  Ledger pass;      // The ledger of the pass in progress.
  EpochSums epoch;  // The sums of the last step's epoch.
  Plateau plateau;
  Patience stopping;
  int64_t best_epoch = 0;  // If the job keeps its best weights, their epoch.
  double best_loss = 0;    // Their watched score, negated if higher is better.
  // Whether a last epoch that was cut short beat `best_loss`. It is kept apart from `best_epoch`
  // because a longer job would not have validated there.
  bool ends_best = false;
  int exponent = 0;        // Reproducible sums count in units of 2^exponent.
  double fit_seconds = 0;  // From the first step on, less validation.
  double validate_seconds = 0;

  // The epoch whose weights are kept, if the job keeps its best.
  int64_t kept_epoch() const { return ends_best ? epochs : best_epoch; }
};

// All that it takes to go on training. Weights leave out the frozen ones.
struct FitState {
  FitProgress progress;
  Tensors weights;
  Tensors first_moment;
  Tensors second_moment;
  Tensors best_weights;  // Empty without a best epoch.
  Tensors average;       // Empty without a moving average.
};

}  // namespace muster
