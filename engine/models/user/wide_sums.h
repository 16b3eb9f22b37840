#pragma once

#include <cmath>
#include <span>
#include <utility>

#include "ATen/core/Tensor.h"
#include "engine/api/engine.h"

namespace muster {

// Wide fixed-point sums of floats on the CPU, two int64 limbs to a float, at the end of a
// FixedGradients. They have units of their own, because a running variance may be so large that a
// shared unit would round the gradients away. It borrows `values` and `sums`.
class WideSums {
 public:
  static constexpr int64_t kLimbs = 2;

  WideSums(const at::Tensor& values, FixedGradients sums)
      : values_(values.data_ptr<float>(), values.numel()),
        limbs_(sums.values.last(kLimbs * values_.size())) {}

  // Adds the values to the sums. Returns false if a value is too large, or not finite.
  bool Add() const {
    for (auto limb = limbs_.begin(); const double value : values_) {
      if (!(std::abs(value) < kHighUnit * 0x1p56)) return false;
      const double high = std::trunc(value / kHighUnit);
      *limb++ += static_cast<int64_t>(high);
      *limb++ += std::llround((value - high * kHighUnit) / kLowUnit);
    }
    return true;
  }

  // Sets the values from the sums, and clears the sums.
  void Take() const {
    for (auto limb = limbs_.begin(); float& value : values_) {
      const auto high = static_cast<double>(std::exchange(*limb++, 0));
      const auto low = static_cast<double>(std::exchange(*limb++, 0));
      value = static_cast<float>(high * kHighUnit + low * kLowUnit);
    }
  }

 private:
  static constexpr double kHighUnit = 0x1p8;
  static constexpr double kLowUnit = 0x1p-48;

  std::span<float> values_;
  std::span<int64_t> limbs_;
};

}  // namespace muster
