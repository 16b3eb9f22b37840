#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/data/schema.h"
#include "engine/api/batch.h"
#include "engine/api/layers.h"
#include "engine/api/tensors.h"

namespace muster {

// The architecture of a multilayer perceptron (MLP); without hidden layers, a linear model. Each
// hidden layer is a linear map, the activation, and then dropout.
struct MlpConfig {
  InputShape inputs;
  std::vector<int> hidden;
  int outputs = 1;  // One for each class under cross-entropy, and otherwise for each target.
  Activation activation = Activation::kRelu;
  float dropout = 0;
  Loss loss = Loss::kMse;
  float smoothing = 0;

  // Returns the widths of the inputs, each hidden layer, and the outputs.
  std::vector<int> Widths() const;
};

// The model's parameters, all zero, laid out and ordered as in torch.nn.Linear: layers.0.weight
// [outputs, inputs], layers.0.bias [outputs], layers.1.weight, and so on, and then any embeddings.
Tensors ZeroTensors(const MlpConfig& model);

// Returns the model's first weights, distributed as torch.nn.Linear's are.
Tensors InitialWeights(const MlpConfig& model, uint64_t seed);

// A batch's arrays, checked against a model. Borrows from the batch.
struct MlpInputs {
  const uint64_t* ids;
  const float* weights;
  const float* numbers;
  const int32_t* categories;
  const float* targets;

  static absl::StatusOr<MlpInputs> Of(const MlpConfig& model, const Batch& batch);

  // Returns these inputs from row `row` on.
  MlpInputs From(const MlpConfig& model, int64_t row) const {
    return {ids + row, weights + row, numbers + row * model.inputs.numbers,
            categories + row * model.inputs.categorical_columns(),
            targets + row * model.inputs.targets};
  }

  // The number of outputs for one row.
  static int OutputsOf(const MlpConfig& model) { return model.outputs; }
};

}  // namespace muster
