#pragma once

#include <cstdint>
#include <vector>

#include "core/base/range.h"
#include "engine/api/tensors.h"
#include "engine/fused/float_buffer.h"
#include "engine/fused/kernels/kernels.h"

namespace muster {

// The linear layers of a network that is not a plain stack, end to end at the start of a flat
// buffer. Each has a row for its bias, and then one for each input, all padded with zeros. Threads
// may share it.
class DenseLayers {
 public:
  struct Shape {
    int inputs = 0;
    int outputs = 0;
    bool has_bias = true;
    int passing = inputs;  // How many leading inputs get a gradient.
  };

  // What the methods work on: some rows of a layer's inputs, which need no alignment, and as many
  // of its outputs or their gradients.
  struct Rows {
    int count = 0;
    const float* inputs = nullptr;
    int64_t stride = 0;
    Matrix outputs;
  };

  DenseLayers(const std::vector<Shape>& shapes, const Kernels& kernels);

  int64_t size() const { return size_; }

  // Convert to and from tensors that begin with each layer's weight and any bias, as in
  // torch.nn.Linear.
  void Unpack(float* flat, Tensors& tensors) const;
  void Pack(const Tensors& tensors, float* flat) const;

  // Rounds a place in a flat buffer down to the start of a band of rows.
  int64_t BandStart(int64_t position) const;
  // The backward pass reads transposed copies of the weights. Call this with each range of whole
  // bands whose weights have changed.
  void OnWeightsChanged(float* weights, Range part);

  // A layer without a bias adds its product to `start`.
  void Forward(size_t layer, float* weights, const Rows& rows, Matrix start = {},
               GemmArgs::Finish finish = GemmArgs::Finish::kNone) const;
  void AddGradients(size_t layer, const Rows& rows, float* gradients) const;
  // Computes the gradients of the passing inputs from `deltas`. `product` gives c, and any start
  // and finish.
  void PassBack(size_t layer, int rows, Matrix deltas, GemmArgs product) const;

 private:
  struct Layer : Shape {
    int64_t offset = 0;
    int64_t stride = 0;
    Matrix transposed;

    Matrix Weights(float* flat) const { return {flat + offset + stride, stride}; }
  };

  template <typename TensorsType, typename Visit>
  void Zip(TensorsType& tensors, float* flat, const Visit& visit) const;

  const Kernels& kernels_;
  std::vector<Layer> layers_;
  int64_t size_ = 0;
  FloatBuffer transposed_;
};

}  // namespace muster
