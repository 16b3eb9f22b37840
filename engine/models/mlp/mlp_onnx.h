#pragma once

#include <span>
#include <string>

#include "engine/models/mlp/mlp_config.h"
#include "engine/tables/table_network.h"

namespace muster {

// Adds a perceptron's forward pass to an ONNX graph, and returns its outputs.
std::string AddMlpToOnnx(const MlpConfig& model, std::span<const NamedTensor> weights,
                         const OnnxBatch& batch, OnnxGraph& graph);

}  // namespace muster
