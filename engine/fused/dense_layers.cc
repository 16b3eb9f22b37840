#include "engine/fused/dense_layers.h"

namespace muster {

DenseLayer::DenseLayer(const Shape& shape, int64_t offset, const Kernels& kernels)
    : shape_(shape),
      kernels_(&kernels),
      stride_(LayerStride(shape.outputs)),
      bias_(offset),
      weights_(offset + stride_) {}

DenseLayer DenseLayer::Part(int first, int count, bool has_bias) const {
  DenseLayer part = *this;
  part.shape_.inputs = count;
  part.shape_.has_bias = has_bias;
  part.weights_ += first * stride_;
  return part;
}

void DenseLayer::Forward(float* weights, const Rows& rows, Matrix start,
                         GemmArgs::Finish finish) const {
  if (start.data == nullptr && shape_.has_bias) start = {Bias(weights), 0};
  kernels_->multiply({.m = rows.count,
                      .n = shape_.outputs,
                      .k = shape_.inputs,
                      .a = rows.inputs,
                      .a_stride = rows.stride,
                      .b = Weights(weights),
                      .c = rows.outputs,
                      .start = start,
                      .finish = finish,
                      .precision = shape_.precision});
}

void DenseLayer::AddGradients(const Rows& rows, float* gradients) const {
  if (shape_.has_bias)
    kernels_->add_rows(rows.outputs, rows.count, shape_.outputs, Bias(gradients));
  kernels_->multiply({.m = shape_.inputs,
                      .n = shape_.outputs,
                      .k = rows.count,
                      .a = rows.inputs,
                      .a_stride = rows.stride,
                      .a_transposed = true,
                      .b = rows.outputs,
                      .c = Weights(gradients),
                      .start = Weights(gradients),
                      .precision = shape_.precision});
}

void DenseLayer::PassBack(float* weights, int rows, Matrix deltas, GemmArgs product) const {
  product.m = rows;
  product.n = shape_.inputs;
  product.k = shape_.outputs;
  product.a = deltas.data;
  product.a_stride = deltas.stride;
  product.b = Weights(weights);
  product.b_transposed = true;
  product.precision = shape_.precision;
  kernels_->multiply(product);
}

int64_t LayerStride(int width) {
  const int padded = WholeLines(width);
  return padded % (8 * kLineFloats) == 0 ? padded + kLineFloats : padded;
}

int ChunkRows(int64_t weights) { return weights < 50'000 ? 66 : 264; }

std::vector<DenseLayer> LayOutLayers(std::span<const DenseLayer::Shape> shapes,
                                     const Kernels& kernels) {
  std::vector<DenseLayer> layers;
  layers.reserve(shapes.size());
  for (int64_t end = 0; const DenseLayer::Shape& shape : shapes)
    end = layers.emplace_back(shape, end, kernels).end();
  return layers;
}

std::vector<GradientMatrix> MatricesOf(std::span<const DenseLayer> layers) {
  std::vector<GradientMatrix> matrices;
  matrices.reserve(layers.size());
  for (const DenseLayer& layer : layers) matrices.push_back(layer.matrix());
  return matrices;
}

}  // namespace muster
