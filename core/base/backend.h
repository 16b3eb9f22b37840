#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace muster {

// The implementation that computes a model. A job calls it `resources.engine`.
enum class Backend : uint8_t {
  kFused,  // Muster's own SIMD kernels, which run on the CPU.
  kTorch,  // LibTorch, on any device.
};
inline constexpr std::array<std::string_view, 2> kBackendNames = {"fused", "torch"};

// The type in which a model's layers compute while it trains. Weights and sums stay float32.
enum class Precision : uint8_t { kFloat32, kBf16 };
inline constexpr std::array<std::string_view, 2> kPrecisionNames = {"float32", "bf16"};

// NameOf gives the name that a job file uses.
constexpr std::string_view NameOf(Backend backend) {
  return kBackendNames[static_cast<size_t>(backend)];
}
constexpr std::string_view NameOf(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

}  // namespace muster
