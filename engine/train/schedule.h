#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/api/optimizer.h"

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
  enum class Type : uint8_t { kConstant, kStep, kCosine, kPlateau, kLinear, kOneCycle, kTable };

  Type type = Type::kConstant;
  double lr = 0;
  bool per_step = false;
  int64_t every = 1;     // Step: ticks between cuts.
  double gamma = 1;      // Step and plateau: what a cut multiplies by.
  int64_t patience = 0;  // Plateau: ticks without progress that pass with no cut.
  double min_delta = 0;
  double min_lr = 0;
  bool relative = false;          // Plateau: `min_delta` is a share of the best loss.
  double warmup = 0;              // A number of steps or, below 1, a share of them.
  std::vector<double> group_lrs;  // For each of the optimizer's groups.
  // For each tick, the rate and the momentum of the optimizer and of each group.
  std::shared_ptr<const std::vector<double>> table;
};

// What a plateau schedule remembers. The other schedules depend only on the tick.
struct Plateau {
  Patience patience;
  int64_t cuts = 0;
};

// A learning-rate schedule. The caller holds its only state, the Plateau.
class Schedule {
 public:
  Schedule(ScheduleConfig config, const StepPlan& plan);

  // Returns Update::rates, which are valid until the next call. `epoch` and `step` count from 0.
  std::span<const Rate> Rates(int64_t epoch, int64_t step, const Plateau& plateau);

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
  double RateFrom(double lr, int64_t epoch, int64_t step, const Plateau& plateau) const;
  void Observe(double loss, Plateau& plateau) const;

  ScheduleConfig config_;
  int64_t ticks_;
  double warmup_;  // In steps.
  std::vector<Rate> rates_;
};

}  // namespace muster
