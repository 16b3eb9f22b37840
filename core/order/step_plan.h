#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/base/range.h"
#include "core/order/segment.h"

namespace muster {

// How a job's steps fall into passes and epochs. Steps, passes and epochs count from 0 here.
// Threads may share a plan that none of them changes.
//
// The plan of a live source knows only the steps of the segments that it has been given. It gives
// kUnknown for an end that it cannot see yet, and must not be asked about a step past
// known_steps().
class StepPlan {
 public:
  static constexpr int64_t kUnknown = INT64_MAX;

  struct Options {
    int64_t samples = 1;  // The number in one pass. For a live source it is an estimate, or 0.
    int64_t batch_size = 1;
    int64_t epochs = 1;
    std::optional<int64_t> steps_per_epoch;  // If absent, an epoch is one pass.
    std::optional<int64_t> max_steps;
    bool repeat = true;  // If false, training ends after one pass.
    bool live = false;
  };

  // Every count must be positive.
  explicit StepPlan(const Options& options);

  bool live() const { return options_.live; }
  // Replaces a live plan's segments, which must be in order. Old ones may be left out.
  void SetSegments(std::vector<Segment> segments);
  // The segment that completes `step`. Null unless the plan is live and knows the step.
  const Segment* SegmentOf(int64_t step) const;
  // The steps before this one have their batches.
  int64_t known_steps() const;

  // These two are for a plan that is not live.
  int64_t samples() const { return options_.samples; }
  int64_t steps_per_pass() const { return steps_per_pass_; }

  int64_t batch_size() const { return options_.batch_size; }
  int64_t steps() const { return steps_; }
  // The number of epochs, which is fewer than asked for if the steps run out first. No epoch is
  // empty.
  int64_t epochs() const { return epochs_; }
  // The job's length as it looks before any segment has come. A schedule spans it.
  int64_t planned_steps() const { return planned_steps_; }
  int64_t planned_epochs() const { return planned_epochs_; }

  Range StepsOfEpoch(int64_t epoch) const {
    return {StartOfEpoch(epoch), std::min(steps_, StartOfEpoch(epoch + 1))};
  }
  // Whether the job's end leaves the epoch all its steps.
  bool IsWhole(int64_t epoch) const { return StartOfEpoch(epoch + 1) <= steps_; }
  // The number of epochs that have all their steps before `step`.
  int64_t EpochsEndedBy(int64_t step) const { return step >= steps_ ? epochs_ : EpochOf(step); }
  int64_t EpochOf(int64_t step) const {
    return options_.steps_per_epoch ? step / *options_.steps_per_epoch : PassOf(step);
  }
  // The pass that `step` is in, which is also the number of passes that end before `step`.
  int64_t PassOf(int64_t step) const { return StartOf(step).pass; }
  // The position in its pass's order at which the step begins.
  int64_t PositionOf(int64_t step) const { return StartOf(step).position; }
  // The step's positions in its pass's order. A pass's last batch may be short.
  Range BatchOf(int64_t step) const;
  // How many samples the steps before `step` use.
  int64_t SamplesBefore(int64_t step) const { return StartOf(step).samples; }

 private:
  // Where a step begins.
  struct Start {
    int64_t pass = 0;
    int64_t position = 0;
    int64_t samples = 0;
  };

  Start StartOf(int64_t step) const;
  int64_t StartOfPass(int64_t pass) const;
  int64_t StartOfEpoch(int64_t epoch) const {
    return options_.steps_per_epoch ? epoch * *options_.steps_per_epoch : StartOfPass(epoch);
  }
  // The last segment that begins no later than `step`, or null.
  const Segment* LastBy(int64_t step) const;
  void FindLength();

  Options options_;
  int64_t steps_per_pass_;
  std::vector<Segment> segments_;
  int64_t steps_ = 0;
  int64_t epochs_ = 0;
  int64_t planned_steps_ = 0;
  int64_t planned_epochs_ = 0;
};

}  // namespace muster
