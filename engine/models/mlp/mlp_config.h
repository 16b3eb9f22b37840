#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/data/schema.h"
#include "engine/api/batch.h"
#include "engine/api/layers.h"
#include "engine/api/tensors.h"

namespace muster {

// The embeddings of numbers in the model `tabular`; see NumberEmbedding.
struct TabularParts {
  int waves = 0;
  int ramps = 0;
  float frequency_scale = 1;  // The deviation of the first frequencies, in turns for each unit.
  // By ramp, and then by number. A ramp that its number lacks has no slope.
  std::vector<float> middles;
  std::vector<float> slopes;
};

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
  // If present, numbers are embedded, and each hidden unit learns its share of the activation.
  std::optional<TabularParts> tabular;

  // The first layer's inputs that come of the numbers.
  int number_inputs() const { return inputs.numbers * (tabular ? 1 + kNumberEmbeddingSize : 1); }

  // Returns the widths of the inputs, each hidden layer, and the outputs.
  std::vector<int> Widths() const;
};

// The model's parameters, all zero, laid out and ordered as in torch.nn.Linear: layers.0.weight
// [outputs, inputs], layers.0.bias [outputs], layers.1.weight, and so on. Those of `tabular`
// follow, and then any embeddings.
Tensors ZeroTensors(const MlpConfig& model);

// Returns the model's first weights. A plain perceptron's are distributed as torch.nn.Linear's are.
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
