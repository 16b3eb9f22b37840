#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/api/collective.h"
#include "engine/api/tensors.h"
#include "engine/fused/kernels/kernels.h"

// The linear layers of a fused network, which lie end to end at the start of its flat buffers.
namespace muster {

// One layer's place in a flat buffer, and its three products. It has a row for its bias, and then
// one for each input, all padded with zeros. Threads may share it. It borrows its kernels.
class DenseLayer {
 public:
  struct Shape {
    int inputs = 0;
    int outputs = 0;
    Precision precision = Precision::kFloat32;
    bool has_bias = true;
  };

  // What the products work on: some rows of the layer's inputs, which need no alignment, and as
  // many of its outputs or their gradients.
  struct Rows {
    int count = 0;
    const float* inputs = nullptr;
    int64_t stride = 0;
    Matrix outputs;
  };

  DenseLayer(const Shape& shape, int64_t offset, const Kernels& kernels);

  const Shape& shape() const { return shape_; }
  int64_t end() const { return weights_ + shape_.inputs * stride_; }
  float* Bias(float* flat) const { return flat + bias_; }
  Matrix Weights(float* flat) const { return {flat + weights_, stride_}; }
  GradientMatrix matrix() const { return {weights_, shape_.inputs, shape_.outputs, stride_}; }

  // Returns the layer that has only `count` of the inputs, from `first` on.
  DenseLayer Part(int first, int count, bool has_bias) const;

  // Adds the product to `start`, or without one to the bias.
  void Forward(float* weights, const Rows& rows, Matrix start = {},
               GemmArgs::Finish finish = GemmArgs::Finish::kNone) const;
  void AddGradients(const Rows& rows, float* gradients) const;
  // Computes the inputs' gradients from `deltas`. `product` gives c, and any start and finish.
  void PassBack(float* weights, int rows, Matrix deltas, GemmArgs product) const;

 private:
  Shape shape_;
  const Kernels* kernels_;
  int64_t stride_;
  int64_t bias_;  // The offsets in a flat buffer.
  int64_t weights_;
};

// A stride for rows of this width. Rows a large power of two apart would compete for a few cache
// sets, so those get a spare line.
int64_t LayerStride(int width);

// How many rows should go through layers with this many weights together. Few keep their
// activations in cache, and many repay the reading and packing of the weights.
int ChunkRows(int64_t weights);

std::vector<DenseLayer> LayOutLayers(std::span<const DenseLayer::Shape> shapes,
                                     const Kernels& kernels);

std::vector<GradientMatrix> MatricesOf(std::span<const DenseLayer> layers);

// Calls `visit(tensor value, flat value)` on each parameter. `tensors` begins with each layer's
// weight and any bias, as in torch.nn.Linear.
template <typename TensorsType, typename Visit>
void ZipLayers(std::span<const DenseLayer> layers, TensorsType& tensors, float* flat,
               const Visit& visit) {
  for (auto tensor = tensors.begin(); const DenseLayer& layer : layers) {
    const DenseLayer::Shape& shape = layer.shape();
    auto* weight = tensor++->values.data();
    for (int out = 0; out < shape.outputs; ++out) {
      for (int in = 0; in < shape.inputs; ++in) visit(*weight++, layer.Weights(flat).Row(in)[out]);
    }
    if (!shape.has_bias) continue;
    for (int out = 0; auto& bias : tensor++->values) visit(bias, layer.Bias(flat)[out++]);
  }
}

}  // namespace muster
