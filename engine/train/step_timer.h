#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "engine/train/trainer.h"

namespace muster {

// Measures the median time of a step, from the first few steps of a run.
class StepTimer {
 public:
  // Times in seconds.
  struct Times {
    double step = 0;
    double waited = 0;  // The part of `step` spent waiting for the other members.
  };

  // Takes the running totals after each step.
  void Observe(Times totals);
  bool empty() const { return steps_.empty(); }
  bool has_enough() const;
  // Do not call it while empty() is true.
  Times Median() const;

 private:
  int seen_ = 0;
  Times totals_;
  double timed_ = 0;
  std::vector<Times> steps_;
};

// Returns the config of a probe: `job`'s batches, for as many steps as TimeSteps may want.
FitConfig ProbeConfigOf(const FitConfig& job);

// Returns the seconds that a step takes on one worker alone. It trains `engine`, which is then of
// no further use.
absl::StatusOr<double> TimeSteps(const FitConfig& probe, Engine& engine, Samples& samples,
                                 const std::stop_token& stop);

}  // namespace muster
