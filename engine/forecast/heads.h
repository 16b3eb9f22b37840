#pragma once

#include <array>
#include <cstdint>

#include "core/order/step_plan.h"
#include "engine/forecast/window_batch.h"
#include "engine/fused/kernels/kernels.h"

// What a step's outputs say of its target. docs/forecasting.md gives each head's parameters.
namespace muster {

using HeadOutputs = std::array<float, 3>;

// Returns the loss, which for a distribution is the negative log-likelihood, and replaces `outputs`
// by its gradient. `level` is a HeadFrame's.
float DifferentiateHead(Head head, float target, float level, HeadOutputs& outputs);

// One step of some of a window's paths.
struct PathPoints {
  uint64_t seed = 0;
  int32_t window_key = 0;
  int step = 0;
  Range paths;
  HeadFrame frame;
  const float* outputs = nullptr;  // A row for each, with a value for each of those paths.
  int64_t stride = 0;
};

// Gives each point in the targets' units, and as a later step's lag. A head that is not a
// distribution gives its output.
void DrawFromHead(const Kernels& kernels, Head head, const PathPoints& points, float* values,
                  float* lags);

}  // namespace muster
