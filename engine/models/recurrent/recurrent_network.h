#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/folded_layer.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// The fused engine's forward pass, backpropagation through time and sampling for a recurrent model,
// over flat buffers that the caller owns.
//
// Activations have a row for each unit and a *lane* for each window, so no width of layer wastes
// any of a vector. A layer's weights are one matrix over its inputs and then its own last outputs,
// so a step is one product. A GRU has an LSTM's four blocks of rows: its new gate takes two, one
// for each part of that matrix, and their other parts stay zero. Threads may share a network, each
// with its own Scratch.
class RecurrentNetwork {
 public:
  using Config = RecurrentConfig;
  using Inputs = WindowInputs;

  static constexpr int kMinRowsPerThread = kLineFloats;

  // One thread's activations.
  struct Scratch {
    FloatBuffer history;  // What each step leaves for the backward pass.
    FloatBuffer work;     // The deltas, sums and saved states that last through the steps.
    std::vector<LaneKeys> dropout;        // The dropout keys of each layer.
    std::unique_ptr<FoldedLayer> folded;  // Null until the first call of Sample.
  };

  RecurrentNetwork(RecurrentConfig model, Precision precision, const Kernels& kernels);

  const RecurrentConfig& model() const { return model_; }
  int64_t flat_size() const { return flat_size_; }
  // The number of windows that are unrolled together.
  int chunk_rows() const { return lanes_; }
  // Multiply-adds in one step of one window.
  int64_t work_per_step() const { return work_per_step_; }
  int64_t WorkPerRow(const WindowInputs& inputs) const { return work_per_step_ * inputs.steps; }

  Scratch MakeScratch() const;

  // Unpack and Pack convert between a flat buffer and the tensors of ZeroTensors.
  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // The weight matrices in a flat buffer, in order.
  std::vector<GradientMatrix> Matrices() const;
  // The offset in a flat buffer of the embeddings, which run to its end.
  int64_t embeddings() const { return embeddings_; }
  UsedSlots SlotsOf(const WindowInputs& inputs) const {
    return {inputs.categories, model_.embedded_columns, model_.embedded_columns};
  }

  // Predict, Accumulate and Sample take up to chunk_rows() windows, and do what their namesakes in
  // Forecaster do.
  void Predict(float* weights, const WindowInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  double Accumulate(float* weights, const WindowInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;
  void Sample(float* weights, const WindowInputs& inputs, int rows, uint64_t seed, Scratch& scratch,
              float* paths) const;

 private:
  class Unrolling;

  // A layer's linear map, or the head's. An offset into a Scratch counts rows, each of which has a
  // float for every lane.
  struct Layer {
    int inputs;   // The number of inputs from the layer below.
    int columns;  // The inputs, plus the layer's own last outputs.
    int rows;
    int stride;
    int64_t offset;  // Where its weights are in a flat buffer. Its two biases follow them.

    int64_t history;  // The first row of its inputs, gates and state in a step's history.
    int64_t work;     // The first row of its deltas, carried deltas and sums in Scratch::work.

    Matrix Weights(float* flat) const { return {flat + offset, stride}; }
    float* Bias(float* flat, int which) const {
      return Weights(flat).Row(rows) + int64_t{which} * WholeLines(rows);
    }
  };

  // Calls `visit(tensor value, flat value)` on each parameter.
  template <typename TensorsType, typename Visit>
  void Zip(TensorsType& tensors, float* flat, const Visit& visit) const;

  RecurrentConfig model_;
  Precision precision_;
  const Kernels& kernels_;
  std::vector<Layer> layers_;  // The head is the last.
  int64_t embeddings_ = 0;     // The embeddings' offset in a flat buffer.
  int64_t flat_size_ = 0;
  int64_t work_per_step_ = 0;
  int lanes_ = kMostLanes;
  int64_t step_rows_ = 0;  // The number of rows in one step's history.

  // The first rows of the shared matrices in Scratch::work, and then its number of rows.
  int64_t gate_deltas_ = 0;
  int64_t drawn_ = 0;
  int64_t saved_ = 0;
  int64_t work_rows_ = 0;
};

}  // namespace muster
