#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "engine/api/layers.h"
#include "engine/api/model.h"
#include "engine/tables/onnx_graph.h"

namespace muster {

// A batch's arrays as values of an ONNX graph. One that the model lacks is empty. A category that
// training never saw has the slot after the last.
struct OnnxBatch {
  std::string numbers;
  std::string one_hot_slots;
  std::string embedded_slots;
};

// A built-in model for tables. It can be a member of an ensemble, has importances, and has a
// model.onnx.
class TableNetwork : public TableModel {
 public:
  virtual Loss loss() const = 0;

  // Multiply-adds in one row's forward pass.
  virtual int64_t work_per_row() const = 0;

  // Adds the forward pass to `graph`, and returns its outputs.
  virtual std::string AddToOnnx(std::span<const NamedTensor> weights, const OnnxBatch& batch,
                                OnnxGraph& graph) const = 0;
};

}  // namespace muster
