#pragma once

#include <cstdint>
#include <span>

#include "core/base/hash.h"

namespace muster {

// The ledger: a checksum of a multiset of samples, whatever their order and whichever worker used
// them. Dropping, repeating or swapping samples changes it, but for a chance of 2^-64.
struct Ledger {
  // A ledger crosses an all-reduce as limbs: one float32 for each of its bytes. Limbs add exactly
  // for up to 65,536 workers.
  static constexpr size_t kLimbs = 16;

  int64_t count = 0;
  uint64_t sum = 0;  // The sum of the hashed ids, modulo 2^64.

  void Add(uint64_t id) {
    ++count;
    sum += Draw(0, id);
  }

  void Add(std::span<const uint64_t> ids) {
    for (const uint64_t id : ids) Add(id);
  }

  Ledger& operator+=(const Ledger& other) {
    count += other.count;
    sum += other.sum;
    return *this;
  }

  bool operator==(const Ledger&) const = default;

  template <typename Float>
  void ToLimbs(std::span<Float, kLimbs> limbs) const {
    for (size_t i = 0; i < 8; ++i) {
      limbs[i] = static_cast<Float>((count >> (8 * i)) & 0xff);
      limbs[8 + i] = static_cast<Float>((sum >> (8 * i)) & 0xff);
    }
  }

  // The sum of the ledgers whose limbs were added.
  template <typename Float>
  static Ledger FromLimbs(std::span<Float, kLimbs> limbs) {
    Ledger ledger;
    for (size_t i = 0; i < 8; ++i) {
      ledger.count += static_cast<int64_t>(limbs[i]) << (8 * i);
      ledger.sum += static_cast<uint64_t>(limbs[8 + i]) << (8 * i);
    }
    return ledger;
  }
};

}  // namespace muster
