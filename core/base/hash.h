#pragma once

#include <array>
#include <cstdint>

// Counter-based random numbers. All of Muster's randomness is a hash of what it is for, so no
// generator has state to save or to keep in step between workers. Changing a function here changes
// every job's results.
namespace muster {

inline constexpr uint64_t kGoldenRatio64 = 0x9e3779b97f4a7c15;
inline constexpr std::array<uint64_t, 2> kMixFactors = {0xbf58476d1ce4e5b9, 0x94d049bb133111eb};

// SplitMix64's output function: a bijection in which each input bit affects every output bit.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * kMixFactors[0];
  x = (x ^ (x >> 27)) * kMixFactors[1];
  return x ^ (x >> 31);
}

// The `index`th value of the random stream that `key` names. It can serve as a key in turn.
constexpr uint64_t Draw(uint64_t key, uint64_t index) {
  return Mix(key + (index + 1) * kGoldenRatio64);
}

// What a random stream is for. Each use has its own, so that the streams of one seed differ.
enum class Stream : uint8_t {
  kSplit,
  kOrder,
  kWeights,
  kDropout,
  kShards,
  kPaths,
  kImages,
  kTrials
};

constexpr uint64_t StreamKey(uint64_t seed, Stream stream) {
  return Draw(Mix(seed), static_cast<uint64_t>(stream));
}

// Maps a hash to [0, 1).
constexpr double UnitInterval(uint64_t hash) { return static_cast<double>(hash >> 11) * 0x1p-53; }

}  // namespace muster
