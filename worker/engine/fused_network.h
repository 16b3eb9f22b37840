#pragma once

#include <cstdint>
#include <vector>

#include "core/step_plan.h"
#include "worker/engine/float_buffer.h"
#include "worker/engine/kernels/kernels.h"
#include "worker/engine/model.h"

namespace muster {

// The forward and backward pass of a multilayer perceptron over flat buffers.
//
// A flat buffer holds, for each layer, its bias and then its weights with a row per input, all
// padded with zeros. The layout is the same on every instruction set, so replicas can add their
// gradients as they are. Threads may share a network, each with its own Scratch.
class FusedNetwork {
 public:
  // Rows that go through the layers together, few enough for their activations to stay in cache.
  static constexpr int kChunkRows = 66;

  // One thread's activations.
  struct Scratch {
    FloatBuffer memory;
    std::vector<Units> layers;
  };

  FusedNetwork(ModelConfig model, const Kernels& kernels);

  const ModelConfig& model() const { return model_; }
  int64_t flat_size() const { return flat_size_; }
  // Multiply-adds in one row's forward pass.
  int64_t work_per_row() const { return work_per_row_; }

  Scratch MakeScratch() const;

  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // The flat buffer cut into `parts`, each made of whole bands of rows.
  Range FlatPart(int part, int parts) const;

  // The backward pass reads transposed copies of the weights. Call this with each FlatPart whose
  // weights have changed.
  void Refresh(float* weights, Range part);

  // These two take up to kChunkRows rows.
  void Predict(float* weights, const ModelInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  // Adds to `gradients`, and returns the weighted sum of the losses.
  double Accumulate(float* weights, const ModelInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;

 private:
  struct Layer {
    int inputs;
    int dense_inputs;  // The rest are one-hot.
    int outputs;
    int64_t stride;
    int64_t offset;     // Of the bias, in a flat buffer.
    Matrix transposed;  // Absent in the first layer, which passes no gradient back.

    float* Bias(float* flat) const { return flat + offset; }
    Matrix Weights(float* flat) const { return {flat + offset + stride, stride}; }
  };

  Lookup OneHots(float* flat, const ModelInputs& inputs, int rows) const;
  // Applies dropout only if `dropout_key` is given.
  void Forward(float* weights, const ModelInputs& inputs, int rows, const uint64_t* dropout_key,
               Scratch& scratch) const;
  // Calls `visit(tensor value, flat value)` on each parameter.
  template <typename TensorsType, typename Visit>
  void Zip(TensorsType& tensors, float* flat, const Visit& visit) const;

  ModelConfig model_;
  const Kernels& kernels_;
  std::vector<Layer> layers_;
  int64_t flat_size_ = 0;
  int64_t work_per_row_ = 0;
  FloatBuffer transposed_;
};

}  // namespace muster
