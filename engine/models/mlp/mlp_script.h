#pragma once

#include <string>

#include "core/data/features.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// Exports a multilayer perceptron as model.pt: a TorchScript module that applies the schema and
// then the model. docs/results.md describes its inputs and outputs.
absl::StatusOr<std::string> ToTorchScript(const Schema& schema, const MlpConfig& model,
                                          const Tensors& weights);

}  // namespace muster
