#include "engine/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace muster {
namespace {

// Goes from `from` to `to` along half a cosine, as `done` goes from 0 to `all`.
double HalfCosine(double from, double to, double done, double all) {
  // A live source may give more steps than it said that it would.
  const double angle = all > 0 ? std::numbers::pi * std::min(done, all) / all : std::numbers::pi;
  return to + (from - to) * (1 + std::cos(angle)) / 2;
}

}  // namespace

Schedule::Schedule(ScheduleConfig config, const StepPlan& plan)
    : config_(std::move(config)),
      ticks_(config_.per_step ? plan.planned_steps() : plan.planned_epochs()),
      warmup_(config_.warmup >= 1 ? config_.warmup
                                  : config_.warmup * static_cast<double>(plan.planned_steps())),
      rates_(1 + config_.group_lrs.size()) {
  // Rounding error must not add a step.
  if (config_.type != ScheduleConfig::Type::kOneCycle) warmup_ = std::ceil(warmup_ - 1e-9);
}

std::span<const Rate> Schedule::Rates(int64_t epoch, int64_t step, const Plateau& plateau) {
  if (config_.type == ScheduleConfig::Type::kTable) {
    const size_t width = 2 * rates_.size();
    const size_t tick =
        std::min<size_t>(config_.per_step ? step : epoch, config_.table->size() / width - 1);
    for (const double* next = &(*config_.table)[tick * width]; Rate& rate : rates_) {
      rate = {next[0], next[1]};
      next += 2;
    }
    return rates_;
  }
  for (size_t i = 0; i < rates_.size(); ++i)
    rates_[i].lr = RateFrom(i == 0 ? config_.lr : config_.group_lrs[i - 1], epoch, step, plateau);
  return rates_;
}

double Schedule::RateFrom(double lr, int64_t epoch, int64_t step, const Plateau& plateau) const {
  using Type = ScheduleConfig::Type;
  const auto steps = static_cast<double>(step);
  if (config_.type == Type::kOneCycle) {  // As torch.optim's OneCycleLR, with its defaults.
    const double peak = warmup_ - 1;
    return steps <= peak
               ? HalfCosine(lr / 25, lr, steps, peak)
               : HalfCosine(lr, lr / 25e4, steps - peak, static_cast<double>(ticks_ - 1) - peak);
  }
  const double warmed = steps < warmup_ ? steps / warmup_ : 1;
  if (config_.type == Type::kConstant) return warmed * lr;
  // A schedule that goes by steps begins where the warm-up ends.
  const double skipped = config_.per_step ? warmup_ : 0;
  const double tick =
      std::max(0.0, (config_.per_step ? steps : static_cast<double>(epoch)) - skipped);
  const double ticks = std::max(1.0, static_cast<double>(ticks_) - skipped);
  const double least = std::min(config_.min_lr, lr);
  if (config_.type == Type::kCosine) return warmed * HalfCosine(lr, least, tick, ticks);
  if (config_.type == Type::kLinear)
    return warmed * std::lerp(lr, least, std::min(1.0, tick / ticks));
  const int64_t cuts =
      config_.type == Type::kStep ? static_cast<int64_t>(tick) / config_.every : plateau.cuts;
  return warmed * std::max(least, lr * std::pow(config_.gamma, cuts));
}

void Schedule::Observe(double loss, Plateau& plateau) const {
  if (config_.type != ScheduleConfig::Type::kPlateau) return;
  const double best = plateau.patience.best;
  plateau.patience.Observe(
      loss, config_.relative && std::isfinite(best) ? best * config_.min_delta : config_.min_delta);
  if (plateau.patience.stale > config_.patience) {
    ++plateau.cuts;
    plateau.patience.stale = 0;
  }
}

}  // namespace muster
