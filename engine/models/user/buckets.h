#pragma once

#include <span>
#include <utility>
#include <vector>

#include "engine/models/user/user_state.h"
#include "engine/torch/torch_step.h"

namespace muster {

// Gradient buckets, as in PyTorch's DistributedDataParallel: it starts to all-reduce a step's
// gradients while the backward pass goes on. Members may use different parameters, so all start the
// same buckets in the same order: from the model's end to its start. Buckets are views of the
// UserState's sums. One thread at a time may call it.
class Buckets {
 public:
  explicit Buckets(const UserState& state) {
    constexpr int64_t kFloatsPerBucket = 1 << 20;
    const std::vector<Range> ranges = state.GradientRanges();
    bucket_of_.resize(ranges.size());
    int64_t end = state.sums().numel();
    int parameters = 0;
    for (size_t i = ranges.size(); i-- > 0;) {
      bucket_of_[i] = buckets_.size();
      ++parameters;
      if (i == 0 || end - ranges[i].begin < kFloatsPerBucket) continue;
      buckets_.push_back({state.sums().narrow(0, ranges[i].begin, end - ranges[i].begin),
                          std::exchange(parameters, 0)});
      end = ranges[i].begin;
    }
    rest_ = state.sums().narrow(0, 0, end);
  }

  // Lets OnGradient start buckets over `group`, which it borrows until Unwatch. Call it before a
  // step's last backward pass, after which no gradient changes.
  void Watch(Collective& group) {
    group_ = &group;
    for (Bucket& bucket : buckets_) bucket.awaited = bucket.parameters;
  }

  // Notes that a parameter's gradient is complete, and starts each bucket whose turn has come.
  void OnGradient(size_t parameter) {
    if (group_ == nullptr || bucket_of_[parameter] == buckets_.size()) return;
    --buckets_[bucket_of_[parameter]].awaited;
    for (; begun_ < buckets_.size() && buckets_[begun_].awaited == 0; ++begun_) {
      group_->BeginSum(buckets_[begun_].sums);
    }
  }

  void Unwatch() { group_ = nullptr; }

  // Starts the remaining buckets, and sums everything else, with `tally`, over the group.
  absl::Status Finish(Collective& group, std::span<float> tally) {
    for (; begun_ < buckets_.size(); ++begun_) group.BeginSum(buckets_[begun_].sums);
    Reset();
    return SumGradients(group, rest_, tally);
  }

  void Reset() {
    Unwatch();
    begun_ = 0;
  }

 private:
  struct Bucket {
    at::Tensor sums;
    int parameters = 0;
    int awaited = 0;  // The parameters whose gradients are not complete yet.
  };

  std::vector<Bucket> buckets_;
  std::vector<size_t> bucket_of_;  // For each parameter; buckets_.size() if it is in `rest_`.
  at::Tensor rest_;                // The start of the sums, which is in no bucket.
  Collective* group_ = nullptr;
  size_t begun_ = 0;
};

}  // namespace muster
