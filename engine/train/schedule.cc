#include "engine/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace muster {

double Schedule::Rate(int64_t epoch, int64_t step, const Plateau& plateau) const {
  using Type = ScheduleConfig::Type;
  if (config_.type == Type::kConstant) return config_.lr;
  const int64_t tick = config_.per_step ? step : epoch;
  if (config_.type == Type::kCosine) {
    // A live source may give more steps than it said that it would.
    const double angle = std::numbers::pi * static_cast<double>(std::min(tick, ticks_)) /
                         static_cast<double>(ticks_);
    return config_.min_lr + (config_.lr - config_.min_lr) * (1 + std::cos(angle)) / 2;
  }
  const int64_t cuts = config_.type == Type::kStep ? tick / config_.every : plateau.cuts;
  return std::max(config_.min_lr, config_.lr * std::pow(config_.gamma, cuts));
}

void Schedule::Observe(double loss, Plateau& plateau) const {
  if (config_.type != ScheduleConfig::Type::kPlateau) return;
  plateau.patience.Observe(loss, config_.min_delta);
  if (plateau.patience.stale > config_.patience) {
    ++plateau.cuts;
    plateau.patience.stale = 0;
  }
}

}  // namespace muster
