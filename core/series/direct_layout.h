#pragma once

#include <cstdint>
#include <vector>

#include "core/base/range.h"
#include "core/series/window_spec.h"

namespace muster {

// The numbers that the encoder of the model `direct` gives to each step of a forecast.
inline constexpr int kStepCode = 8;
// The hidden units of its decoder.
inline constexpr int kStepUnits = 32;

// How many inputs of each kind `direct` takes from a window. docs/forecasting.md lists them.
struct DirectLayout {
  // The inputs that describe a window's level and gaps, and those for each of its seasonal lags.
  static constexpr int kSummaryInputs = 6;
  static constexpr int kInputsPerLag = 4;
  // The sizes of the smoothed forecast's errors, at its first step and its last.
  static constexpr int kSmoothedInputs = 2;
  // With this many seasonal lags, a step is also given their median.
  static constexpr size_t kLagsForMedian = 3;
  // A step is given a future covariate there, just before, at the first lag, and over all the lags.
  static constexpr int kViewsOfFuture = 4;

  explicit DirectLayout(const WindowSpec& spec);

  // About the number of weights of a network that takes these inputs, less embeddings.
  int64_t Weights(int hidden, int layers) const;
  // Multiply-adds in one window's forward pass.
  int64_t Work(int hidden, int layers) const;

  int horizon = 1;
  int recent = 1;  // The latest points, on which each lag's error is measured.
  int reach = 1;   // The points before the origin that are scaled.
  // Stretches of points, counted from the origin, over which a covariate is averaged.
  std::vector<Range> bins;
  std::vector<int> widths;  // The inputs of one value of each feature. An embedded one has none.
  int profiles = 0;         // A step's inputs that come from the seasonal lags and from smoothing.
  int inputs = 0;           // Of the whole window.
  int step_inputs = 0;
};

}  // namespace muster
