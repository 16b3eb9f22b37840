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

// The architecture of a recurrent forecaster: stacked RNN, LSTM or GRU layers, and a linear head on
// the last.
struct RecurrentConfig {
  int inputs = 1;  // The inputs of one step. The embeddings of the window's categories follow them.
  int embedded_columns = 0;
  int embedded_slots = 0;
  Cell cell = Cell::kLstm;
  int hidden = 1;
  int layers = 1;
  float dropout = 0;
  Head head = Head::kMse;
  int training_steps = 1;  // The most steps that a window has in training.

  // A step's first inputs are the targets this many steps back, and the next input says whether the
  // latest target is a gap. Along a path, targets from the origin on are drawn instead.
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
  // Whether dropout follows `layer`. It lies between the layers, or after the only one.
  bool Drops(int layer) const { return dropout > 0 && (layer + 1 < layers || layers == 1); }
};

// The part of a config that follows from the windows that it takes. The caller adds the layers and
// the head.
RecurrentConfig RecurrentConfigFor(const WindowSpec& spec);

// Returns the model's parameters, all zero. For each layer N they are rnn.weight_ih_lN,
// rnn.weight_hh_lN, rnn.bias_ih_lN and rnn.bias_hh_lN, as in torch.nn.LSTM; then head.weight and
// head.bias; then embeddings.weight, if there are embeddings.
Tensors ZeroTensors(const RecurrentConfig& model);
inline constexpr size_t kTensorsPerLayer = 4;

// Returns the model's first weights: uniform within 1/sqrt(hidden) of zero, as in torch.nn.LSTM.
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

  // Returns these inputs from row `row` on.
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

  // The number of outputs for one window.
  int OutputsOf(const RecurrentConfig& model) const { return steps * model.outputs(); }
};

}  // namespace muster
