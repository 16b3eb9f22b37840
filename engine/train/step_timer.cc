#include "engine/train/step_timer.h"

#include <algorithm>

namespace muster {
namespace {

constexpr size_t kFewSteps = 5;
constexpr size_t kManySteps = 200;
constexpr double kShortSeconds = 0.03;
constexpr double kLongSeconds = 1;

class StepProbe : public FitObserver {
 public:
  StepProbe(const FitConfig& config, Engine& engine, Samples& samples)
      : trainer_(config, {engine, samples, *this}) {}

  absl::StatusOr<double> Run(const std::stop_token& stop) {
    const std::stop_callback forward(stop, [this] { done_.request_stop(); });
    SoloCollective alone;
    absl::Status status = trainer_.Fit(alone, done_.get_token()).status();
    if (!status.ok() && !timer_.has_enough()) return status;
    return timer_.Median().step;
  }

 private:
  absl::Status BetweenSteps() override {
    if (!timer_.has_enough()) timer_.Observe({trainer_.progress().fit_seconds});
    if (timer_.has_enough()) done_.request_stop();
    return absl::OkStatus();
  }

  Trainer trainer_;
  StepTimer timer_;
  std::stop_source done_;
};

}  // namespace

void StepTimer::Observe(Times totals) {
  const Times last = {totals.step - totals_.step, totals.waited - totals_.waited};
  totals_ = totals;
  // The first two steps are warm-up and are not counted. If steps are slow, only the first is.
  if (++seen_ < (last.step < kLongSeconds ? 3 : 2)) return;
  steps_.push_back(last);
  timed_ += last.step;
}

bool StepTimer::has_enough() const {
  return timed_ >= kLongSeconds ||
         steps_.size() >= (timed_ < kShortSeconds ? kManySteps : kFewSteps);
}

StepTimer::Times StepTimer::Median() const {
  std::vector<Times> sorted = steps_;
  std::ranges::sort(sorted, {}, &Times::step);
  return sorted[sorted.size() / 2];
}

FitConfig ProbeConfigOf(const FitConfig& job) {
  return {.plan = StepPlan({.samples = job.plan.samples(),
                            .batch_size = job.plan.batch_size(),
                            .steps_per_epoch = 2 * kManySteps}),
          .seed = job.seed,
          .shuffle = job.shuffle,
          .by_shards = job.by_shards,
          .skip_nonfinite = true};
}

absl::StatusOr<double> TimeSteps(const FitConfig& probe, Engine& engine, Samples& samples,
                                 const std::stop_token& stop) {
  return StepProbe(probe, engine, samples).Run(stop);
}

}  // namespace muster
