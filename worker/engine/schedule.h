#pragma once

#include <cstdint>
#include <limits>

#include "core/step_plan.h"

namespace muster {

// Follows a loss that should fall.
struct Patience {
  double best = std::numeric_limits<double>::infinity();
  int64_t stale = 0;  // Observations since the best.

  // Returns whether `loss` beats the best so far by more than `min_delta`.
  bool Observe(double loss, double min_delta) {
    const bool better = loss < best - min_delta;
    best = better ? loss : best;
    stale = better ? 0 : stale + 1;
    return better;
  }
};

// Counts ticks, which are epochs or steps.
struct ScheduleConfig {
  enum class Type : uint8_t { kConstant, kStep, kCosine, kPlateau };

  Type type = Type::kConstant;
  double lr = 0;
  bool per_step = false;
  int64_t every = 1;     // Step: ticks between cuts.
  double gamma = 1;      // Step and plateau: what a cut multiplies by.
  int64_t patience = 0;  // Plateau: ticks without progress that pass with no cut.
  double min_delta = 0;
  double min_lr = 0;
};

// The learning rate. Only a plateau schedule has state; the others are functions of the position.
class Schedule {
 public:
  Schedule(const ScheduleConfig& config, const StepPlan& plan)
      : config_(config), ticks_(config.per_step ? plan.steps() : plan.epochs()) {}

  // Both count from 0.
  double Rate(int64_t epoch, int64_t step) const;

  void EndStep(double loss) {
    if (config_.per_step) Observe(loss);
  }

  void EndEpoch(double loss) {
    if (!config_.per_step) Observe(loss);
  }

 private:
  void Observe(double loss);

  ScheduleConfig config_;
  int64_t ticks_;
  Patience plateau_;
  int64_t cuts_ = 0;
};

}  // namespace muster
