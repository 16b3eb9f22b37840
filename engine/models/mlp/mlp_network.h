#pragma once

#include <cstdint>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// The fused engine's forward and backward pass of a multilayer perceptron, over flat buffers that
// the caller owns.
//
// A flat buffer holds, for each layer, its bias and then its weights with a row per input, all
// padded with zeros. After the layers come the parts of `tabular`, and then the embeddings. The
// layout is the same on every instruction set, so replicas can add their gradients as they are.
// Threads may share a network, each with its own Scratch.
class MlpNetwork {
 public:
  using Config = MlpConfig;
  using Inputs = MlpInputs;

  static constexpr int kMinRowsPerThread = 24;
  // Rows that go through the layers together, few enough for their activations to stay in cache.
  static constexpr int kChunkRows = 66;

  // One thread's activations.
  struct Scratch {
    FloatBuffer memory;
    std::vector<Units> layers;
    Matrix embedded;  // The first layer's inputs that are embeddings, of categories or numbers.
  };

  MlpNetwork(MlpConfig model, const Kernels& kernels);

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
  static int chunk_rows() { return kChunkRows; }

  Scratch MakeScratch() const;

  // Unpack and Pack convert between a flat buffer and the tensors of ZeroTensors.
  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // Cuts a flat buffer, up to `end`, into `parts` ranges of whole bands of rows, and returns one.
  Range FlatPart(int part, int parts, int64_t end) const;

  // The backward pass reads transposed copies of the weights. Call this with each FlatPart whose
  // weights have changed.
  void OnWeightsChanged(float* weights, Range part);

  // Predict and Accumulate take up to kChunkRows rows.
  void Predict(float* weights, const MlpInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  // Adds to `gradients`, and returns the weighted sum of the losses.
  double Accumulate(float* weights, const MlpInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;

 private:
  struct Layer {
    int inputs;
    int first_dense;   // The inputs before this index are embeddings.
    int dense_inputs;  // The inputs after the dense ones are one-hot.
    int passing;       // How many leading inputs, with padding, get a gradient.
    int outputs;
    int64_t stride;
    int64_t offset;     // Where the bias is in a flat buffer.
    Matrix transposed;  // A transposed copy of the weights of the `passing` inputs.

    int64_t shares = 0;  // Where its shares of the activation are in a flat buffer, if it has any.

    float* Bias(float* flat) const { return flat + offset; }
    Matrix Weights(float* flat) const { return {flat + offset + stride, stride}; }
    Matrix DenseWeights(float* flat) const { return {Weights(flat).Row(first_dense), stride}; }
  };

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
  std::vector<Layer> layers_;
  int64_t layers_end_ = 0;
  int64_t numbers_offset_ = 0;  // Of the parameters of `numbers_`, in a flat buffer.
  NumberEmbedding numbers_;     // Only what no batch changes. It has no numbers unless `tabular`.
  FloatBuffer ramp_shapes_;
  int64_t embeddings_ = 0;  // The embeddings' offset in a flat buffer.
  int64_t flat_size_ = 0;
  int64_t work_per_row_ = 0;
  FloatBuffer transposed_;
};

}  // namespace muster
