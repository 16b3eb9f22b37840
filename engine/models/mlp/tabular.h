#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/data/schema.h"
#include "engine/api/optimizer.h"
#include "engine/api/tensors.h"
#include "engine/models/mlp/mlp_config.h"

// What the model `tabular` adds to a perceptron. It follows RealMLP (Holzmüller, Grinsztajn and
// Steinwart, 2024), with the piecewise-linear embeddings of Gorishniy, Rubachev and Babenko (2022).

namespace muster {

// Returns the parts for the numbers of `schema`. Each number gets up to `bins` ramps, which join
// its knots.
TabularParts TabularPartsFor(const Schema& schema, int waves, int bins, float frequency_scale);

// Adds each hidden layer's shares of its activation, and the tensors that embed the numbers.
void AppendTabularTensors(const MlpConfig& model, const TabularParts& parts, Tensors& tensors);

// Draws all the model's weights, so that each layer's outputs begin with a deviation of about 1.
void DrawTabularWeights(const MlpConfig& model, const TabularParts& parts, uint64_t seed,
                        Tensors& tensors);

// A layer's rate falls with the root of its inputs, so that one rate suits any width.
std::map<std::string, Pace> TabularPaces(const MlpConfig& model);

}  // namespace muster
