#include "engine/fused/dense_layers.h"

#include <algorithm>

namespace muster {

DenseLayers::DenseLayers(const std::vector<Shape>& shapes, const Kernels& kernels)
    : kernels_(kernels) {
  int64_t transposed_size = 0;
  for (const Shape& shape : shapes) {
    const Layer& layer = layers_.emplace_back(shape, size_, StrideFor(shape.outputs));
    size_ += (1 + std::max(shape.inputs, WholeLines(shape.passing))) * layer.stride;
    transposed_size += WholeLines(shape.outputs) * StrideFor(shape.passing);
  }
  transposed_ = FloatBuffer(transposed_size);
  for (float* next = transposed_.data(); Layer& layer : layers_) {
    layer.transposed = {next, StrideFor(layer.passing)};
    next = layer.transposed.Row(WholeLines(layer.outputs));
  }
}

template <typename TensorsType, typename Visit>
void DenseLayers::Zip(TensorsType& tensors, float* flat, const Visit& visit) const {
  for (auto tensor = tensors.begin(); const Layer& layer : layers_) {
    for (int64_t at = 0; auto& weight : tensor++->values) {
      visit(weight, layer.Weights(flat).Row(at % layer.inputs)[at / layer.inputs]);
      ++at;
    }
    if (!layer.has_bias) continue;
    for (int64_t at = layer.offset; auto& bias : tensor++->values) visit(bias, flat[at++]);
  }
}

void DenseLayers::Unpack(float* flat, Tensors& tensors) const {
  Zip(tensors, flat, [](float& to, float from) { to = from; });
}

void DenseLayers::Pack(const Tensors& tensors, float* flat) const {
  Zip(tensors, flat, [](float from, float& to) { to = from; });
}

int64_t DenseLayers::BandStart(int64_t position) const {
  if (position >= size_) return position - position % kLineFloats;
  const Layer& layer = *std::prev(std::ranges::upper_bound(layers_, position, {}, &Layer::offset));
  const int64_t within = position - layer.offset - layer.stride;
  return within < 0 ? layer.offset : position - within % (kLineFloats * layer.stride);
}

void DenseLayers::OnWeightsChanged(float* weights, Range part) {
  for (const Layer& layer : layers_) {
    const auto row_at = [&](int64_t position) {
      return static_cast<int>(std::clamp<int64_t>((position - layer.offset) / layer.stride - 1, 0,
                                                  WholeLines(layer.passing)));
    };
    const int first = row_at(part.begin);
    kernels_.transpose(layer.Weights(weights).Row(first), layer.stride, row_at(part.end) - first,
                       layer.outputs, {layer.transposed.data + first, layer.transposed.stride});
  }
}

void DenseLayers::Forward(size_t layer, float* weights, const Rows& rows, Matrix start,
                          GemmArgs::Finish finish) const {
  const Layer& own = layers_[layer];
  kernels_.multiply({.m = rows.count,
                     .n = own.outputs,
                     .k = own.inputs,
                     .a = rows.inputs,
                     .a_stride = rows.stride,
                     .b = own.Weights(weights),
                     .c = rows.outputs,
                     .start = own.has_bias ? Matrix{weights + own.offset, 0} : start,
                     .finish = finish});
}

void DenseLayers::AddGradients(size_t layer, const Rows& rows, float* gradients) const {
  const Layer& own = layers_[layer];
  if (own.has_bias)
    kernels_.add_rows(rows.outputs, rows.count, own.outputs, gradients + own.offset);
  kernels_.multiply({.m = own.inputs,
                     .n = own.outputs,
                     .k = rows.count,
                     .a = rows.inputs,
                     .a_stride = rows.stride,
                     .a_transposed = true,
                     .b = rows.outputs,
                     .c = own.Weights(gradients),
                     .start = own.Weights(gradients)});
}

void DenseLayers::PassBack(size_t layer, int rows, Matrix deltas, GemmArgs product) const {
  const Layer& own = layers_[layer];
  product.m = rows;
  product.n = own.passing;
  product.k = own.outputs;
  product.a = deltas.data;
  product.a_stride = deltas.stride;
  product.b = own.transposed;
  kernels_.multiply(product);
}

}  // namespace muster
