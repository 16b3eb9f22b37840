#pragma once

#include <cstdint>

#include "core/base/hash.h"

namespace muster {

// A dropout mask: which units of one layer drop in one pass. It depends on the sample's id, never
// on its place in a batch, so it does not change with the number of workers or with the engine.
struct DropoutMask {
  // UnitHash's constants, for the kernels to repeat it on vectors.
  static constexpr uint32_t kUnitStep = 0x9e3779b9;
  static constexpr uint32_t kFirstFactor = 0x85ebca6b;
  static constexpr uint32_t kSecondFactor = 0xc2b2ae35;

  static uint64_t PassKey(uint64_t seed, int64_t pass) {
    return Draw(StreamKey(seed, Stream::kDropout), pass);
  }

  DropoutMask(float probability, uint64_t pass_key, size_t layer)
      : key(Draw(pass_key, layer)),
        threshold(static_cast<uint32_t>(probability * 0x1p32)),
        scale(1 / (1 - probability)) {}

  uint64_t SampleKey(uint64_t id) const { return Draw(key, id); }

  static uint32_t UnitHash(uint64_t sample_key, uint32_t unit) {
    uint32_t x = static_cast<uint32_t>(sample_key) + unit * kUnitStep;
    x = (x ^ (x >> 16)) * kFirstFactor;
    x ^= static_cast<uint32_t>(sample_key >> 32);
    x = (x ^ (x >> 13)) * kSecondFactor;
    return x ^ (x >> 16);
  }

  // Returns what the unit's output is multiplied by. Tests compare each engine's masks with it.
  float Factor(uint64_t id, uint32_t unit) const {
    return UnitHash(SampleKey(id), unit) < threshold ? 0 : scale;
  }

  uint64_t key;
  uint32_t threshold;
  float scale;
};

}  // namespace muster
