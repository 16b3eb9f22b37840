#pragma once

#include <array>
#include <cstdint>

#include "worker/engine/series/recurrent_model.h"

// What a step's outputs say of its target. docs/forecasting.md gives each head's parameters.
namespace muster {

using HeadOutputs = std::array<float, 3>;

// Added to each spread, mean count and dispersion, so that a flat series has a bounded loss.
inline constexpr float kLeastSpread = 1e-3F;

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
