#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/models/recurrent/folded_layer.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// The unrolled forward and backward pass of a RecurrentConfig over flat buffers, and its sampling.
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
    FloatBuffer work;
    std::vector<LaneKeys> dropout;        // For each layer.
    std::unique_ptr<FoldedLayer> folded;  // From the first sampling on.
  };

  RecurrentNetwork(RecurrentConfig model, const Kernels& kernels);

  const RecurrentConfig& model() const { return model_; }
  int64_t flat_size() const { return flat_size_; }
  // Windows that are unrolled together.
  int chunk_rows() const { return lanes_; }
  // Multiply-adds in one step of one window.
  int64_t work_per_step() const { return work_per_step_; }
  int64_t WorkPerRow(const WindowInputs& inputs) const { return work_per_step_ * inputs.steps; }

  Scratch MakeScratch() const;

  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // The flat buffer cut into `parts`, each made of whole cache lines.
  static Range FlatPart(int part, int parts, int64_t end);
  int64_t embeddings() const { return embeddings_; }
  UsedSlots SlotsOf(const WindowInputs& inputs) const {
    return {inputs.categories, model_.embedded_columns, model_.embedded_columns};
  }
  // It keeps no copy of the weights.
  void Refresh(float* /*weights*/, Range /*part*/) {}

  // These three take up to chunk_rows() windows, and do as their namesakes in Forecaster.
  void Predict(float* weights, const WindowInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  double Accumulate(float* weights, const WindowInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;
  void Sample(float* weights, const WindowInputs& inputs, int rows, uint64_t seed, Scratch& scratch,
              float* paths) const;

 private:
  class Unrolling;

  // A layer's linear map, or the head's. Offsets that count rows are of matrices with lanes.
  struct Layer {
    int inputs;   // From below.
    int columns;  // Those, and its own last outputs.
    int rows;
    int stride;
    int64_t offset;  // In a flat buffer, of its weights, which its two biases follow.

    int64_t history;  // Rows into a step's history, of its inputs, gates and state.
    int64_t work;     // Rows into the work, of its deltas, carried deltas and sums.

    Matrix Weights(float* flat) const { return {flat + offset, stride}; }
    float* Bias(float* flat, int which) const {
      return Weights(flat).Row(rows) + int64_t{which} * WholeLines(rows);
    }
  };

  // Calls `visit(tensor value, flat value)` on each parameter.
  template <typename TensorsType, typename Visit>
  void Zip(TensorsType& tensors, float* flat, const Visit& visit) const;

  RecurrentConfig model_;
  const Kernels& kernels_;
  std::vector<Layer> layers_;  // The head is the last.
  int64_t embeddings_ = 0;     // Their offset in a flat buffer.
  int64_t flat_size_ = 0;
  int64_t work_per_step_ = 0;
  int lanes_ = kMostLanes;
  int64_t step_rows_ = 0;  // Of one step's history.

  // Rows into the work.
  int64_t gate_deltas_ = 0;
  int64_t transposed_ = 0;
  int64_t drawn_ = 0;
  int64_t saved_ = 0;
  int64_t work_rows_ = 0;
};

}  // namespace muster
