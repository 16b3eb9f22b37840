#pragma once

#include <cstdint>
#include <string_view>

// The layout of a batch of forecasting windows: the arrays that it has beside kTargetArray and
// kCategoriesArray. A window's weight is the number of its observed steps, and its loss is the mean
// over those steps.
namespace muster {

inline constexpr std::string_view kInputsArray = "inputs";      // Step by step.
inline constexpr std::string_view kObservedArray = "observed";  // 1, or 0 to mask a step's target.
inline constexpr std::string_view kFrameArray = "frame";        // A HeadFrame.
inline constexpr std::string_view kKeyArray = "key";            // Keys the sampling of paths.

// What a head must know of its window's scale.
struct HeadFrame {
  static constexpr int kFloats = 4;

  // For counts, `level` is the size of a usual count, and count * factor + shift is its lag.
  float level = 1;
  float factor = 1;
  float shift = 0;
  float largest = 1;  // Lags are clamped to this magnitude.

  // The frame of one window, from a batch's kFrameArray.
  static HeadFrame At(const float* frames, int64_t row) {
    const float* frame = frames + row * kFloats;
    return {frame[0], frame[1], frame[2], frame[3]};
  }
};

}  // namespace muster
