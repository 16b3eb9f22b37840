#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "core/series/direct_layout.h"
#include "engine/api/batch.h"
#include "engine/api/tensors.h"
#include "engine/forecast/quantiles.h"
#include "engine/forecast/window_batch.h"

namespace muster {

// The architecture of `direct`, which gives the quantiles of all a forecast's steps in one pass.
//
// An encoder of residual blocks reads the window. From its state come a code for each step, and the
// *mix*: a shift for each step, a gate for each of a step's inputs, and the logarithm of a spread.
// A small decoder, which all steps share, turns a step's code and inputs into an offset for each
// knot. A knot is the shift, plus the gated inputs, plus the offset times the spread.
struct DirectConfig {
  // The mix is multiplied by this, so that it learns more slowly than the layers below.
  static constexpr float kMixFactor = 0.3F;
  static constexpr float kLeastLogSpread = -7;
  static constexpr float kMostLogSpread = 4;

  int inputs = 1;  // Of the window. The embeddings of its categories come before them.
  int step_inputs = 0;
  int profiles = 0;  // The leading inputs of a step, each of which is a rough forecast.
  int horizon = 1;
  int embedded_columns = 0;
  int embedded_slots = 0;
  int hidden = 1;
  int layers = 1;  // Residual blocks.
  float dropout = 0;

  int embedded_inputs() const { return embedded_columns * kEmbeddingSize; }
  int mixed() const { return horizon + step_inputs + 1; }
};

// The part of a config that follows from the windows that it takes. The caller adds the layers.
DirectConfig DirectConfigFor(const WindowSpec& spec);

// Returns the model's parameters, all zero, each laid out as in torch.nn.Linear: `input`;
// blocks.N.up and blocks.N.down; `codes`, `mix` and `skip`; step.hidden and step.knots; and any
// embeddings. `down` and `skip` have no bias.
Tensors ZeroTensors(const DirectConfig& model);

// Returns the model's first weights, with which it forecasts a damped mean of the profiles,
// with about the window's own deviation.
Tensors InitialWeights(const DirectConfig& model, uint64_t seed);

// A scaled value is kept as it is up to this size. Beyond it, it grows as a logarithm, so that
// spikes swamp nothing. Quantiles carry over through any such rising function.
inline constexpr double kKnee = 6;

inline float Squashed(double scaled) {
  const double excess = std::abs(scaled) - kKnee;
  return static_cast<float>(excess > 0 ? std::copysign(kKnee + std::log1p(excess), scaled)
                                       : scaled);
}

// A batch's inputs for the steps of the forecast, by input and then by step. It also has
// kInputsArray, for the whole window.
inline constexpr std::string_view kStepsArray = "steps";

// A batch of windows, checked against a model. Borrows from the batch.
struct DirectInputs {
  const uint64_t* ids;
  const float* weights;
  const float* inputs;
  const float* steps;
  const float* targets;
  const float* observed;
  const int32_t* categories;

  static absl::StatusOr<DirectInputs> Of(const DirectConfig& model, const Batch& batch);

  // Returns these inputs from row `row` on.
  DirectInputs From(const DirectConfig& model, int64_t row) const {
    const int64_t step = row * model.horizon;
    return {ids + row,
            weights + row,
            inputs + row * model.inputs,
            steps + step * model.step_inputs,
            targets + step,
            observed + step,
            categories + row * model.embedded_columns};
  }

  // The number of outputs for one window.
  static int OutputsOf(const DirectConfig& model) { return model.horizon * kKnots; }
};

}  // namespace muster
