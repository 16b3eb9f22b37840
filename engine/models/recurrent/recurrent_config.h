#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/series/window_spec.h"
#include "engine/api/batch.h"
#include "engine/api/layers.h"
#include "engine/api/tensors.h"
#include "engine/forecast/window_batch.h"

namespace muster {

// Stacked recurrent layers, and a linear head on the last.
struct RecurrentConfig {
  int inputs = 1;  // Of a step. The embeddings of the window's categories follow them.
  int embedded_columns = 0;
  int embedded_slots = 0;
  Cell cell = Cell::kLstm;
  int hidden = 1;
  int layers = 1;
  float dropout = 0;
  Head head = Head::kMse;
  int training_steps = 1;  // The most that a window has in training.

  // A step's first inputs are the targets this many steps back, and the next says whether the
  // latest is a gap. Along a path, those from the origin on are drawn instead.
  std::vector<int> lags;
  int horizon = 1;
  int paths = 1;

  int gates() const;
  int outputs() const { return OutputsOf(head); }
  int InputsOf(int layer) const {
    return layer == 0 ? inputs + embedded_columns * kEmbeddingSize : hidden;
  }
  // How many of the lags a path has drawn itself, `ahead` steps after its first.
  int DrawnLags(int ahead) const {
    return static_cast<int>(std::ranges::upper_bound(lags, ahead) - lags.begin());
  }
  // Dropout lies between the layers, or after the only one.
  bool Drops(int layer) const { return dropout > 0 && (layer + 1 < layers || layers == 1); }
};

// The part of a config that follows from the windows that it takes. The caller adds the layers and
// the head.
RecurrentConfig RecurrentConfigFor(const WindowSpec& spec);

// For each layer N, rnn.weight_ih_lN, rnn.weight_hh_lN, rnn.bias_ih_lN and rnn.bias_hh_lN, as in
// torch.nn.LSTM; then head.weight and head.bias; then embeddings.weight, if there are any.
Tensors ZeroTensors(const RecurrentConfig& model);
inline constexpr size_t kTensorsPerLayer = 4;

// Uniform within 1/sqrt(hidden) of zero, as torch.nn's layers start.
Tensors InitialWeights(const RecurrentConfig& model, uint64_t seed);

// A batch of windows, checked against a model. Borrows from the batch.
struct WindowInputs {
  int steps;
  const uint64_t* ids;
  const float* inputs;
  const float* targets;
  const float* observed;
  const float* frames;
  const int32_t* categories;
  const int32_t* keys;

  static absl::StatusOr<WindowInputs> Of(const RecurrentConfig& model, const Batch& batch);

  // The same from row `row` on.
  WindowInputs From(const RecurrentConfig& model, int64_t row) const {
    return {steps,
            ids + row,
            inputs + row * steps * model.inputs,
            targets + row * steps,
            observed + row * steps,
            frames + row * HeadFrame::kFloats,
            categories + row * model.embedded_columns,
            keys + row};
  }

  HeadFrame FrameOf(int64_t row) const { return HeadFrame::At(frames, row); }

  // Of one window.
  int OutputsOf(const RecurrentConfig& model) const { return steps * model.outputs(); }
};

}  // namespace muster
