#pragma once

#include <array>
#include <cstdint>

#include "worker/engine/series/recurrent_model.h"

// What a step's outputs say of its target. docs/forecasting.md gives each head's parameters.
namespace muster {

using HeadOutputs = std::array<float, 3>;

// Added to each scale. Without it, flat and very smooth series would drown the others' gradients.
inline constexpr float kLeastSpread = 0.02F;
// Added to a count's relative mean, and to its dispersion.
inline constexpr float kLeastRate = 1e-4F;

// Returns the loss, which for a distribution is the negative log-likelihood, and replaces `outputs`
// by its gradient. `level` is a HeadFrame's.
float DifferentiateHead(Head head, float target, float level, HeadOutputs& outputs);

// Names the random numbers of one point of one path.
uint64_t PointKey(uint64_t seed, int32_t window_key, int path, int step);

struct Drawn {
  float value;  // In the targets' units.
  float input;  // The same as a later step's lag.
};

// A head that is not a distribution gives its output.
Drawn DrawFromHead(Head head, const HeadOutputs& outputs, const HeadFrame& frame, uint64_t key);

}  // namespace muster
