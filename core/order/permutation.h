#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace muster {

// A keyed permutation of [0, size) with random access and no table: a Feistel network on the
// smallest square that holds the range, applied again while the result falls outside it (cycle
// walking). It is immutable, so any thread may call it.
class Permutation {
 public:
  Permutation(int64_t size, uint64_t key);

  int64_t operator()(int64_t index) const;
  // Replaces each index by its image, faster than one by one.
  void Apply(std::span<int64_t> indexes) const;

 private:
  void Round(uint64_t key, uint64_t& left, uint64_t& right) const;

  uint64_t size_;
  uint64_t side_;
  std::array<uint64_t, 6> round_keys_{};
};

}  // namespace muster
