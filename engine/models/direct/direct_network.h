#pragma once

#include <cstdint>
#include <vector>

#include "engine/fused/dense_layers.h"
#include "engine/fused/embedding_rows.h"
#include "engine/fused/kernels/float_buffer.h"
#include "engine/models/direct/direct_config.h"

namespace muster {

// The fused engine's forward and backward pass of `direct`, with the members that MlpNetwork
// describes. A flat buffer holds the layers, and then the embeddings.
class DirectNetwork {
 public:
  using Config = DirectConfig;
  using Inputs = DirectInputs;

  static constexpr int kMinRowsPerThread = 12;

  // One thread's activations. The backward pass replaces most by their gradients.
  struct Scratch {
    std::vector<FloatBuffer> memory;
    Matrix inputs;               // With the embeddings.
    std::vector<Matrix> states;  // The encoder's, before each block and after the last.
    std::vector<Matrix> units;   // Within each block.
    Matrix codes;
    Matrix mix;
    Matrix state_deltas;
    // These have a row for each step of the few windows that are decoded together.
    Matrix step_inputs;  // With the codes.
    Matrix step_units;
    Matrix offsets;
    float* locations = nullptr;  // Of one window's steps.
  };

  DirectNetwork(const DirectConfig& model, Precision precision, const Kernels& kernels);

  const DirectConfig& model() const { return model_; }
  int64_t flat_size() const {
    return embeddings() + int64_t{model_.embedded_slots} * kEmbeddingSize;
  }
  int64_t embeddings() const { return layers_.back().end(); }
  UsedSlots SlotsOf(const DirectInputs& inputs) const {
    return {inputs.categories, model_.embedded_columns, model_.embedded_columns};
  }
  int64_t WorkPerRow(const DirectInputs& /*inputs*/) const { return layers_.back().end(); }
  int chunk_rows() const { return ChunkRows(embeddings()); }
  std::vector<GradientMatrix> Matrices() const { return MatricesOf(layers_); }

  Scratch MakeScratch() const;

  Tensors Unpack(float* flat) const;
  void Pack(const Tensors& tensors, float* flat) const;

  void Predict(float* weights, const DirectInputs& inputs, int rows, Scratch& scratch,
               float* outputs) const;
  double Accumulate(float* weights, const DirectInputs& inputs, int rows, uint64_t dropout_key,
                    Scratch& scratch, float* gradients) const;

 private:
  Lookup Embeddings(float* flat, const DirectInputs& inputs, int rows, int column) const;
  // Applies dropout only if `dropout_key` is given.
  void Encode(float* weights, const DirectInputs& inputs, int rows, const uint64_t* dropout_key,
              const Scratch& scratch) const;
  void EncodeBackward(float* weights, const DirectInputs& inputs, int rows, const Scratch& scratch,
                      float* gradients) const;
  // Computes the offsets of the windows `rows`.
  void Decode(float* weights, const DirectInputs& inputs, Range rows, const Scratch& scratch) const;
  void DecodeBackward(float* weights, Range rows, const Scratch& scratch, float* gradients) const;
  // Replaces one window's mix and offsets by their gradients, and returns its loss.
  float Differentiate(const DirectInputs& window, float* mix, float* offsets,
                      float* locations) const;

  DirectConfig model_;
  const Kernels& kernels_;
  std::vector<DenseLayer> layers_;
  // The layers' numbers. `input` is 0, and each block's two follow it.
  size_t codes_ = 1 + 2 * model_.layers;
  size_t mix_ = codes_ + 1;
  size_t skip_ = codes_ + 2;
  size_t step_hidden_ = codes_ + 3;
  size_t step_knots_ = codes_ + 4;
  int decoded_rows_;  // Few enough windows for their steps to stay in cache.
};

}  // namespace muster
