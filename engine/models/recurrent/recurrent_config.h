#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/models/mlp/mlp_config.h"

namespace muster {

// The arrays of a batch of windows, beside kTargetArray and kCategoriesArray. A window's weight is
// the number of its steps that are observed, and its loss is their mean.
inline constexpr std::string_view kInputsArray = "inputs";      // Step by step.
inline constexpr std::string_view kObservedArray = "observed";  // 1, or 0 to mask a step's target.
inline constexpr std::string_view kFrameArray = "frame";        // A HeadFrame.
inline constexpr std::string_view kKeyArray = "key";            // Keys the sampling of paths.

// Each computes what its namesake in torch.nn does; kRnn has tanh.
enum class Cell : uint8_t { kRnn, kLstm, kGru };

// What a step's outputs mean, and so their loss.
enum class Head : uint8_t { kMse, kMae, kHuber, kNormal, kStudentT, kNegativeBinomial };

// Added to each scale. Without it, flat and very smooth series would drown the others' gradients.
inline constexpr float kLeastSpread = 0.02F;
// Added to a count's relative mean, and to its dispersion.
inline constexpr float kLeastRate = 1e-4F;

// What a head must know of its window's scale.
struct HeadFrame {
  static constexpr int kFloats = 4;

  // For counts: the size of a usual one, and how one becomes a lag.
  float level = 1;
  float factor = 1;
  float shift = 0;
  float largest = 1;  // Lags are cut off at this.
};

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
  int outputs() const;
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

  HeadFrame FrameOf(int64_t row) const {
    const float* frame = frames + row * HeadFrame::kFloats;
    return {frame[0], frame[1], frame[2], frame[3]};
  }

  // Of one window.
  int OutputsOf(const RecurrentConfig& model) const { return steps * model.outputs(); }
};

}  // namespace muster
