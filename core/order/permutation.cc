#include "core/order/permutation.h"

#include <algorithm>
#include <cmath>
#include <utility>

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

inline void Permutation::Round(uint64_t key, uint64_t& left, uint64_t& right) const {
  const uint64_t sum = left + (((Mix(right + key) >> 32) * side_) >> 32);
  left = right;
  right = std::min(sum, sum - side_);  // The sum modulo side_, without a branch.
}

void Permutation::Apply(std::span<int64_t> indexes) const {
  // A round is a long chain of operations, so this many indexes go through it side by side.
  constexpr size_t kChains = 4;
  for (; indexes.size() >= kChains; indexes = indexes.subspan(kChains)) {
    std::array<uint64_t, kChains> left{};
    std::array<uint64_t, kChains> right{};
    for (size_t i = 0; i < kChains; ++i) {
      left[i] = indexes[i] / side_;
      right[i] = indexes[i] % side_;
    }
    for (const uint64_t key : round_keys_) {
      for (size_t i = 0; i < kChains; ++i) Round(key, left[i], right[i]);
    }
    for (size_t i = 0; i < kChains; ++i) {
      const auto value = static_cast<int64_t>(left[i] * side_ + right[i]);
      indexes[i] = std::cmp_less(value, size_) ? value : (*this)(value);
    }
  }
  for (int64_t& index : indexes) index = (*this)(index);
}

int64_t Permutation::operator()(int64_t index) const {
  uint64_t left = index / side_;
  uint64_t right = index % side_;
  while (true) {
    for (const uint64_t key : round_keys_) Round(key, left, right);
    if (const uint64_t value = left * side_ + right; value < size_) {
      return static_cast<int64_t>(value);
    }
  }
}

}  // namespace muster
