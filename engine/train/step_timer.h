#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "engine/train/trainer.h"

namespace muster {

// Finds what a step usually takes, from the first few of a run.
class StepTimer {
 public:
  struct Times {
    double step = 0;
    double waited = 0;  // The part of it spent on the other members.
  };

  // Takes the running totals after each step.
  void Observe(Times totals);
  bool empty() const { return steps_.empty(); }
  bool has_enough() const;
  // Not while it is empty.
  Times Median() const;

 private:
  int seen_ = 0;
  Times totals_;
  double timed_ = 0;
  std::vector<Times> steps_;
};

// As many steps as TimeSteps may want.
FitConfig ProbeConfigOf(const FitConfig& job);

// The seconds that a step takes alone. It trains `engine`, which is then of no further use.
absl::StatusOr<double> TimeSteps(const FitConfig& probe, Engine& engine, Samples& samples,
                                 const std::stop_token& stop);

}  // namespace muster
