#pragma once

#include <cstdint>
#include <limits>

#include "core/order/step_plan.h"

// Learning-rate schedules, and the patience counter that they share with early stopping.
namespace muster {

// Tracks the best loss so far, and how long ago it was seen.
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

// A learning-rate schedule's settings. It counts ticks: steps with `per_step`, and otherwise
// epochs.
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

// What a plateau schedule remembers. The other schedules depend only on the tick.
struct Plateau {
  Patience patience;
  int64_t cuts = 0;
};

// A learning-rate schedule. It is immutable: the caller holds the Plateau.
class Schedule {
 public:
  Schedule(const ScheduleConfig& config, const StepPlan& plan)
      : config_(config), ticks_(config.per_step ? plan.planned_steps() : plan.planned_epochs()) {}

  // Returns the learning rate. `epoch` and `step` count from 0.
  double Rate(int64_t epoch, int64_t step, const Plateau& plateau) const;

  void EndStep(double loss, Plateau& plateau) const {
    if (config_.per_step) Observe(loss, plateau);
  }

  void EndEpoch(double loss, Plateau& plateau) const {
    if (!config_.per_step) Observe(loss, plateau);
  }

  bool watches_steps() const {
    return config_.type == ScheduleConfig::Type::kPlateau && config_.per_step;
  }

  bool watches_epochs() const {
    return config_.type == ScheduleConfig::Type::kPlateau && !config_.per_step;
  }

 private:
  void Observe(double loss, Plateau& plateau) const;

  ScheduleConfig config_;
  int64_t ticks_;
};

}  // namespace muster
