#pragma once

#include <array>
#include <cstdint>

#include "core/order/step_plan.h"
#include "engine/forecast/window_batch.h"
#include "engine/fused/kernels/kernels.h"

// A forecaster's output heads: the loss of one step's outputs, and sampling from the distribution
// that they describe. docs/forecasting.md gives each head's parameters.
namespace muster {

using HeadOutputs = std::array<float, 3>;

// Returns the loss, which for a distribution is the negative log-likelihood, and replaces `outputs`
// by its gradient. `level` is a HeadFrame's.
float DifferentiateHead(Head head, float target, float level, HeadOutputs& outputs);

// A head's outputs for one step of some of a window's paths.
struct PathPoints {
  uint64_t seed = 0;
  int32_t window_key = 0;
  int step = 0;
  Range paths;
  HeadFrame frame;
  // A row for each of the head's outputs, with a value for each path in `paths`.
  const float* outputs = nullptr;
  int64_t stride = 0;
};

// Samples one point for each path. `values` gets it in the targets' units, and `lags` gets it
// scaled as a later step's input. A head that is not a distribution gives its output unchanged.
void DrawFromHead(const Kernels& kernels, Head head, const PathPoints& points, float* values,
                  float* lags);

}  // namespace muster
