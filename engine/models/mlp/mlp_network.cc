#include "engine/models/mlp/mlp_network.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/api/time_account.h"

namespace muster {
namespace {

static_assert(kEmbeddingSize % kLineFloats == 0);

std::vector<DenseLayer::Shape> ShapesOf(const MlpConfig& model, Precision precision) {
  const std::vector<int> widths = model.Widths();
  std::vector<DenseLayer::Shape> shapes;
  for (size_t l = 0; l + 1 < widths.size(); ++l)
    shapes.push_back({widths[l], widths[l + 1], precision});
  return shapes;
}

int PlainNumbers(const MlpConfig& model) { return model.tabular ? 0 : model.inputs.numbers; }

int EmbeddedInputs(const MlpConfig& model) {
  return model.inputs.embedded_inputs() + model.number_inputs() - PlainNumbers(model);
}

}  // namespace

MlpNetwork::MlpNetwork(MlpConfig model, Precision precision, const Kernels& kernels)
    : model_(std::move(model)),
      kernels_(kernels),
      layers_(LayOutLayers(ShapesOf(model_, precision), kernels)),
      of_embeddings_(layers_.front().Part(0, EmbeddedInputs(model_), /*has_bias=*/false)),
      of_numbers_(
          layers_.front().Part(EmbeddedInputs(model_), PlainNumbers(model_), /*has_bias=*/true)),
      shares_(layers_.size()),
      flat_size_(layers_.back().end()) {
  for (const DenseLayer& layer : layers_)
    work_per_row_ += int64_t{layer.shape().inputs} * layer.shape().outputs;
  work_per_row_ -= int64_t{model_.inputs.one_hot_slots} * layers_.front().shape().outputs;
  chunk_rows_ = ChunkRows(work_per_row_);
  if (model_.tabular) LayOutTabular(*model_.tabular);
  embeddings_ = flat_size_;
  flat_size_ += int64_t{model_.inputs.embedded_slots} * kEmbeddingSize;
}

void MlpNetwork::LayOutTabular(const TabularParts& parts) {
  for (size_t l = 0; l < model_.hidden.size(); ++l)
    shares_[l] = std::exchange(flat_size_, flat_size_ + WholeLines(model_.hidden[l]));
  const int numbers = model_.inputs.numbers;
  const int64_t stride = WholeLines(numbers);
  ramp_shapes_ = FloatBuffer(2 * stride * parts.ramps);
  numbers_ = {.numbers = numbers,
              .waves = parts.waves,
              .ramps = parts.ramps,
              .parameters = {nullptr, stride},
              .shapes = {ramp_shapes_.data(), stride}};
  for (int64_t ramp = 0; ramp < parts.ramps; ++ramp) {
    std::copy_n(&parts.middles[ramp * numbers], numbers, numbers_.shapes.Row(ramp));
    std::copy_n(&parts.slopes[ramp * numbers], numbers, numbers_.shapes.Row(parts.ramps + ramp));
  }
  numbers_offset_ = flat_size_;
  flat_size_ += stride * numbers_.WeightRow(parts.waves + parts.ramps);
}

MlpNetwork::Scratch MlpNetwork::MakeScratch() const {
  // ReLU's slope can be read off its value.
  const bool keeps_slopes = model_.activation != Activation::kRelu;
  const bool keeps_bends = model_.tabular.has_value();
  const int matrices = 1 + (keeps_slopes ? 1 : 0) + (keeps_bends ? 1 : 0);
  int64_t strides = LayerStride(of_embeddings_.shape().inputs);
  for (const DenseLayer& layer : layers_) strides += matrices * LayerStride(layer.shape().outputs);
  Scratch scratch{.memory = FloatBuffer(chunk_rows_ * strides)};
  float* next = scratch.memory.data();
  const auto take = [&](int width) {
    return Matrix{std::exchange(next, next + chunk_rows_ * LayerStride(width)), LayerStride(width)};
  };
  for (const DenseLayer& layer : layers_) {
    const int width = layer.shape().outputs;
    scratch.layers.push_back({.width = width,
                              .values = take(width),
                              .slopes = keeps_slopes ? take(width) : Matrix(),
                              .bends = keeps_bends ? take(width) : Matrix()});
  }
  scratch.embedded = take(of_embeddings_.shape().inputs);
  return scratch;
}

template <typename TensorsType, typename Visit>
void MlpNetwork::Zip(TensorsType& tensors, float* flat, const Visit& visit) const {
  ZipLayers(layers_, tensors, flat, visit);
  // The other tensors are in their own order, with each row padded to whole lines.
  int64_t row = layers_.back().end();
  for (auto& tensor : std::span(tensors).subspan(2 * layers_.size())) {
    const auto width = static_cast<int>(tensor.shape.back());
    for (size_t first = 0; first < tensor.values.size(); first += width, row += WholeLines(width)) {
      for (int i = 0; i < width; ++i) visit(tensor.values[first + i], flat[row + i]);
    }
  }
}

Tensors MlpNetwork::Unpack(float* flat) const {
  Tensors tensors = ZeroTensors(model_);
  Zip(tensors, flat, [](float& to, float from) { to = from; });
  return tensors;
}

void MlpNetwork::Pack(const Tensors& tensors, float* flat) const {
  Zip(tensors, flat, [](float from, float& to) { to = from; });
}

DenseLayer::Rows MlpNetwork::DenseRows(size_t layer, const MlpInputs& inputs, int rows,
                                       const Scratch& scratch) const {
  const Matrix outputs = scratch.layers[layer].values;
  if (layer == 0) return {rows, inputs.numbers, model_.inputs.numbers, outputs};
  const Matrix below = scratch.layers[layer - 1].values;
  return {rows, below.data, below.stride, outputs};
}

Lookup MlpNetwork::OneHots(float* flat, const MlpInputs& inputs, int rows) const {
  return {.rows = rows,
          .width = of_numbers_.shape().outputs,
          .indexes = inputs.categories,
          .indexes_per_row = model_.inputs.one_hot_columns,
          .indexes_stride = model_.inputs.categorical_columns(),
          .table = {flat + of_numbers_.end(), of_numbers_.Weights(flat).stride}};
}

Lookup MlpNetwork::Embeddings(float* flat, const MlpInputs& inputs, int rows, int column) const {
  return {.rows = rows,
          .width = kEmbeddingSize,
          .indexes = inputs.categories + model_.inputs.one_hot_columns + column,
          .indexes_per_row = 1,
          .indexes_stride = model_.inputs.categorical_columns(),
          .table = {flat + embeddings_, kEmbeddingSize}};
}

NumberEmbedding MlpNetwork::Numbers(float* weights, const MlpInputs& inputs, int rows,
                                    const Scratch& scratch) const {
  NumberEmbedding layer = numbers_;
  layer.rows = rows;
  layer.values = inputs.numbers;
  layer.parameters.data = weights + numbers_offset_;
  layer.embedded = {scratch.embedded.data + model_.inputs.embedded_inputs(),
                    scratch.embedded.stride};
  return layer;
}

void MlpNetwork::ForwardLookups(float* weights, const MlpInputs& inputs, int rows,
                                Scratch& scratch) const {
  alignas(64) static constexpr std::array<float, kEmbeddingSize> kZeros{};
  const Matrix values = scratch.layers.front().values;
  kernels_.gather_rows(OneHots(weights, inputs, rows), of_numbers_.Bias(weights), values);
  if (of_embeddings_.shape().inputs == 0) return;
  Matrix place = scratch.embedded;
  for (int column = 0; column < model_.inputs.embedded_columns;
       ++column, place.data += kEmbeddingSize) {
    kernels_.gather_rows(Embeddings(weights, inputs, rows, column), kZeros.data(), place);
  }
  kernels_.embed_numbers(Numbers(weights, inputs, rows, scratch));
  of_embeddings_.Forward(weights, {rows, scratch.embedded.data, scratch.embedded.stride, values},
                         values);
}

void MlpNetwork::BackwardLookups(float* weights, const MlpInputs& inputs, int rows,
                                 Scratch& scratch, float* gradients) const {
  const Matrix deltas = scratch.layers.front().values;
  kernels_.scatter_rows(OneHots(gradients, inputs, rows), deltas);
  if (of_embeddings_.shape().inputs == 0) return;
  of_embeddings_.AddGradients({rows, scratch.embedded.data, scratch.embedded.stride, deltas},
                              gradients);
  of_embeddings_.PassBack(weights, rows, deltas, {.c = scratch.embedded});
  Matrix place = scratch.embedded;
  for (int column = 0; column < model_.inputs.embedded_columns;
       ++column, place.data += kEmbeddingSize) {
    kernels_.scatter_rows(Embeddings(gradients, inputs, rows, column), place);
  }
  kernels_.differentiate_numbers(Numbers(weights, inputs, rows, scratch),
                                 {gradients + numbers_offset_, numbers_.parameters.stride});
}

void MlpNetwork::Forward(float* weights, const MlpInputs& inputs, int rows,
                         const uint64_t* dropout_key, Scratch& scratch) const {
  for (size_t l = 0; l < layers_.size(); ++l) {
    Units& units = scratch.layers[l];
    units.rows = rows;
    const bool hidden = l + 1 < layers_.size();
    const bool relu = model_.activation == Activation::kRelu;
    const bool looks_up = DenseOf(l).shape().inputs < layers_[l].shape().inputs;
    if (looks_up) ForwardLookups(weights, inputs, rows, scratch);
    DenseOf(l).Forward(weights, DenseRows(l, inputs, rows, scratch),
                       looks_up ? units.values : Matrix(),
                       hidden && relu ? GemmArgs::Finish::kRelu : GemmArgs::Finish::kNone);
    if (hidden && !relu) kernels_.activate(model_.activation, units, weights + shares_[l]);
    if (hidden && dropout_key != nullptr && model_.dropout > 0) {
      kernels_.drop(DropoutMask(model_.dropout, *dropout_key, l), inputs.ids, units);
    }
  }
}

void MlpNetwork::Predict(float* weights, const MlpInputs& inputs, int rows, Scratch& scratch,
                         float* outputs) const {
  Forward(weights, inputs, rows, nullptr, scratch);
  for (int row = 0; row < rows; ++row) {
    outputs = std::copy_n(scratch.layers.back().values.Row(row), model_.outputs, outputs);
  }
}

double MlpNetwork::Accumulate(float* weights, const MlpInputs& inputs, int rows,
                              uint64_t dropout_key, Scratch& scratch, float* gradients) const {
  TimeAccount::Spend(Activity::kForward);
  Forward(weights, inputs, rows, &dropout_key, scratch);
  const double loss =
      kernels_.differentiate_loss(model_.loss, {rows, model_.outputs, scratch.layers.back().values,
                                                inputs.targets, inputs.weights, model_.smoothing});

  TimeAccount::Spend(Activity::kBackward);
  // Each layer's values are replaced by their deltas once the layer above is done with them.
  for (size_t l = layers_.size(); l-- > 0;) {
    DenseOf(l).AddGradients(DenseRows(l, inputs, rows, scratch), gradients);
    if (l == 0) {
      BackwardLookups(weights, inputs, rows, scratch, gradients);
      break;
    }
    const Units& below = scratch.layers[l - 1];
    const bool relu = below.slopes.data == nullptr;
    const GemmArgs::Finish gated =
        relu ? GemmArgs::Finish::kWherePositive : GemmArgs::Finish::kTimesGate;
    layers_[l].PassBack(weights, rows, scratch.layers[l].values,
                        {.c = below.values,
                         .finish = model_.tabular ? GemmArgs::Finish::kNone : gated,
                         .gate = relu ? below.values : below.slopes,
                         .gate_scale = 1 / (1 - model_.dropout)});
    if (model_.tabular) kernels_.unbend(below, gradients + shares_[l - 1]);
  }
  return loss;
}

}  // namespace muster
