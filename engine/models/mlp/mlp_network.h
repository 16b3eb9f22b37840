#pragma once

#include <cstdint>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/fused/dense_layers.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// The fused engine's forward and backward pass of a multilayer perceptron, over flat buffers that
// the caller owns.
//
// A flat buffer holds the layers, the parts of `tabular`, and then the embeddings. The layout is
// the same on every instruction set, so replicas can add their gradients as they are. Threads may
// share a network, each with its own Scratch.
class MlpNetwork {
 public:
  using Config = MlpConfig;
  using Inputs = MlpInputs;

  static constexpr int kMinRowsPerThread = 24;

  // One thread's activations.
  struct Scratch {
    FloatBuffer memory;
    std::vector<Units> layers;
    Matrix embedded;  // The first layer's inputs that are embeddings, of categories or numbers.
  };

  MlpNetwork(MlpConfig model, Precision precision, const Kernels& kernels);

  const MlpConfig& model() const { return model_; }
  int64_t flat_size() const { return flat_size_; }
  // The offset in a flat buffer of the embeddings, which run to its end.
  int64_t embeddings() const { return embeddings_; }
  UsedSlots SlotsOf(const MlpInputs& inputs) const {
    const InputShape& shape = model_.inputs;
    return {inputs.categories + shape.one_hot_columns, shape.embedded_columns,
            shape.categorical_columns()};
  }
  // Multiply-adds in one row's forward pass.
  int64_t WorkPerRow(const MlpInputs& /*inputs*/) const { return work_per_row_; }
  // The rows that go through the layers together.
  int chunk_rows() const { return chunk_rows_; }
  // The weight matrices in a flat buffer, in order.
  std::vector<GradientMatrix> Matrices() const { return MatricesOf(layers_); }

  Scratch MakeScratch() const;

  // Unpack and Pack convert between a flat buffer and the tensors of ZeroTensors.
  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // Predict and Accumulate take up to chunk_rows() rows.
  void Predict(float* weights, const MlpInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  // Adds to `gradients`, and returns the weighted sum of the losses.
  double Accumulate(float* weights, const MlpInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;

 private:
  // The part of a layer whose inputs need no lookup.
  const DenseLayer& DenseOf(size_t layer) const {
    return layer == 0 ? of_numbers_ : layers_[layer];
  }
  DenseLayer::Rows DenseRows(size_t layer, const MlpInputs& inputs, int rows,
                             const Scratch& scratch) const;
  Lookup OneHots(float* flat, const MlpInputs& inputs, int rows) const;
  Lookup Embeddings(float* flat, const MlpInputs& inputs, int rows, int column) const;
  // The kernels' view of the embedded numbers of `tabular`.
  NumberEmbedding Numbers(float* weights, const MlpInputs& inputs, int rows,
                          const Scratch& scratch) const;
  void LayOutTabular(const TabularParts& parts);
  // Sets the first layer's values to its bias plus what the one-hot and embedded inputs add.
  void ForwardLookups(float* weights, const MlpInputs& inputs, int rows, Scratch& scratch) const;
  void BackwardLookups(float* weights, const MlpInputs& inputs, int rows, Scratch& scratch,
                       float* gradients) const;
  // Applies dropout only if `dropout_key` is given.
  void Forward(float* weights, const MlpInputs& inputs, int rows, const uint64_t* dropout_key,
               Scratch& scratch) const;
  // Calls `visit(tensor value, flat value)` on each parameter.
  template <typename TensorsType, typename Visit>
  void Zip(TensorsType& tensors, float* flat, const Visit& visit) const;

  MlpConfig model_;
  const Kernels& kernels_;
  std::vector<DenseLayer> layers_;
  // The first layer's inputs are embeddings, then plain numbers, and then one-hot categories.
  DenseLayer of_embeddings_;
  DenseLayer of_numbers_;
  std::vector<int64_t> shares_;  // Where each layer's shares of its activation are, if it has any.
  int64_t numbers_offset_ = 0;   // Of the parameters of `numbers_`, in a flat buffer.
  NumberEmbedding numbers_;      // Only what no batch changes. It has no numbers unless `tabular`.
  FloatBuffer ramp_shapes_;
  int64_t embeddings_ = 0;  // The embeddings' offset in a flat buffer.
  int64_t flat_size_ = 0;
  int64_t work_per_row_ = 0;
  int chunk_rows_ = 0;
};

}  // namespace muster
