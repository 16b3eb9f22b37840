#pragma once

#include <span>
#include <vector>

#include "engine/models/user/user_state.h"

namespace muster {

// Gradient buckets, as in PyTorch's DistributedDataParallel: it starts to all-reduce a step's
// gradients while the backward pass goes on. Members may use different parameters, so all start the
// same buckets in the same order: from the model's end to its start. Buckets are views of the
// UserState's sums. One thread at a time may call it.
class Buckets {
 public:
  explicit Buckets(const UserState& state) : shares_(state.shares()) {
    constexpr int64_t kFloatsPerBucket = 1 << 20;
    const std::vector<GradientMatrix> matrices = state.GradientMatrices();
    bucket_of_.resize(matrices.size());
    int64_t end = state.gradients().numel();
    for (size_t first = matrices.size(), last = first; first-- > 0;) {
      bucket_of_[first] = buckets_.size();
      const int64_t begin = matrices[first].offset;
      if (first > 0 && end - begin < kFloatsPerBucket) continue;
      Bucket& bucket = buckets_.emplace_back(state.gradients().narrow(0, begin, end - begin));
      for (GradientMatrix matrix : std::span(matrices).subspan(first, last - first)) {
        matrix.offset -= begin;
        bucket.layout.matrices.push_back(matrix);
      }
      end = begin;
      last = first;
    }
  }

  bool has_begun() const { return begun_ > 0; }

  // Lets OnGradient start buckets over `group`, which it borrows until Unwatch. Call it before a
  // step's last backward pass, after which no gradient changes.
  void Watch(Collective& group) {
    group_ = &group;
    for (Bucket& bucket : buckets_) bucket.awaited = std::ssize(bucket.layout.matrices);
  }

  // Notes that a parameter's gradient is complete, and starts each bucket whose turn has come.
  void OnGradient(size_t parameter) {
    if (group_ == nullptr) return;
    --buckets_[bucket_of_[parameter]].awaited;
    for (; begun_ < buckets_.size() && buckets_[begun_].awaited == 0; ++begun_) {
      group_->BeginSum(buckets_[begun_].sums, buckets_[begun_].layout);
    }
  }

  void Unwatch() { group_ = nullptr; }

  // Starts the remaining buckets, and sums everything else, with `tally`, over the group.
  absl::Status Finish(Collective& group, std::span<float> tally) {
    for (; begun_ < buckets_.size(); ++begun_)
      group.BeginSum(buckets_[begun_].sums, buckets_[begun_].layout);
    Reset();
    group.BeginSum(shares_, {.exact = true});
    return group.Sum({}, tally);
  }

  void Reset() {
    Unwatch();
    begun_ = 0;
  }

 private:
  struct Bucket {
    at::Tensor sums;
    GradientLayout layout;  // It has a matrix for each parameter.
    int64_t awaited = 0;    // The parameters whose gradients are not complete yet.
  };

  std::vector<Bucket> buckets_;
  std::vector<size_t> bucket_of_;  // For each parameter.
  at::Tensor shares_;
  Collective* group_ = nullptr;
  size_t begun_ = 0;
};

}  // namespace muster
