#include "core/order/permutation.h"

#include <algorithm>
#include <cmath>

#include "core/base/hash.h"

namespace muster {
namespace {

// A network on fewer values than this reaches visibly few of the possible orders.
constexpr uint64_t kMinSide = 8;

}  // namespace

Permutation::Permutation(int64_t size, uint64_t key)
    : size_(size), side_(std::max(kMinSide, static_cast<uint64_t>(std::sqrt(size)))) {
  while (side_ * side_ < size_) ++side_;
  for (size_t round = 0; round < round_keys_.size(); ++round) round_keys_[round] = Draw(key, round);
}

int64_t Permutation::operator()(int64_t index) const {
  uint64_t left = index / side_;
  uint64_t right = index % side_;
  while (true) {
    for (const uint64_t key : round_keys_) {
      const uint64_t sum = left + (((Mix(right + key) >> 32) * side_) >> 32);
      left = right;
      right = std::min(sum, sum - side_);  // The sum modulo side_, without a branch.
    }
    if (const uint64_t value = left * side_ + right; value < size_) {
      return static_cast<int64_t>(value);
    }
  }
}

}  // namespace muster
