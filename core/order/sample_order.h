#pragma once

#include <cstdint>
#include <span>

#include "core/base/hash.h"
#include "core/order/permutation.h"

namespace muster {

// The order in which one pass visits a split's samples. It depends on the constructor's arguments
// alone, so any worker finds any step's batch without replaying earlier ones.
class SampleOrder {
 public:
  SampleOrder(int64_t samples, bool shuffle, uint64_t seed, int64_t pass)
      : shuffle_(shuffle), permutation_(samples, Draw(StreamKey(seed, Stream::kOrder), pass)) {}

  // The index, within the split, of the sample at `position`.
  int64_t operator[](int64_t position) const {
    return shuffle_ ? permutation_(position) : position;
  }

  // Replaces each of `positions` by its sample's index.
  void Apply(std::span<int64_t> positions) const {
    if (shuffle_) permutation_.Apply(positions);
  }

 private:
  bool shuffle_;
  Permutation permutation_;
};

}  // namespace muster
