#pragma once

#include "engine/api/tensors.h"
#include "engine/tables/onnx_graph.h"
#include "engine/tables/table_network.h"

namespace muster {

// Returns the graph of model.onnx, which goes from a table's own columns to predictions in the
// data's units. docs/results.md describes its inputs and outputs.
OnnxGraph ToOnnx(const TableNetwork& model, const Tensors& weights);

}  // namespace muster
