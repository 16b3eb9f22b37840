#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "core/base/range.h"

namespace muster {

// How a job's steps fall into passes and epochs. Steps, passes and epochs count from 0 here. It is
// immutable, so any thread may call it.
class StepPlan {
 public:
  struct Options {
    int64_t samples = 1;  // The number in one pass.
    int64_t batch_size = 1;
    int64_t epochs = 1;
    std::optional<int64_t> steps_per_epoch;  // If absent, an epoch is one pass.
    std::optional<int64_t> max_steps;
    bool repeat = true;  // If false, training ends after one pass.
  };

  // Every count must be positive.
  explicit StepPlan(const Options& options);

  int64_t samples() const { return samples_; }
  int64_t batch_size() const { return batch_size_; }
  int64_t steps_per_pass() const { return steps_per_pass_; }
  int64_t steps_per_epoch() const { return steps_per_epoch_; }
  int64_t steps() const { return steps_; }
  // The number of epochs, which is fewer than asked for if the steps run out first. No epoch is
  // empty.
  int64_t epochs() const { return (steps_ + steps_per_epoch_ - 1) / steps_per_epoch_; }

  Range StepsOfEpoch(int64_t epoch) const {
    return {epoch * steps_per_epoch_, std::min(steps_, (epoch + 1) * steps_per_epoch_)};
  }

  // The number of epochs that have all their steps before `step`.
  int64_t EpochsEndedBy(int64_t step) const {
    return step >= steps_ ? epochs() : step / steps_per_epoch_;
  }

  // The pass that `step` is in, which is also the number of passes that end before `step`.
  int64_t PassOf(int64_t step) const { return step / steps_per_pass_; }

  // The step's positions in its pass's order. A pass's last batch may be short.
  Range BatchOf(int64_t step) const {
    const int64_t begin = step % steps_per_pass_ * batch_size_;
    return {begin, std::min(samples_, begin + batch_size_)};
  }

  // How many samples the steps before `step` use.
  int64_t SamplesBefore(int64_t step) const {
    return PassOf(step) * samples_ + BatchOf(step).begin;
  }

 private:
  int64_t samples_;
  int64_t batch_size_;
  int64_t steps_per_pass_;
  int64_t steps_per_epoch_;
  int64_t steps_;
};

}  // namespace muster
