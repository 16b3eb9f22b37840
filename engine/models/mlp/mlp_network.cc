#include "engine/models/mlp/mlp_network.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/api/time_account.h"

namespace muster {
namespace {

static_assert(kEmbeddingSize % kLineFloats == 0);

// Rows a large power of two apart would compete for a few cache sets, so those get a spare line.
int64_t Stride(int width) {
  const int padded = WholeLines(width);
  return padded % (8 * kLineFloats) == 0 ? padded + kLineFloats : padded;
}

}  // namespace

MlpNetwork::MlpNetwork(MlpConfig model, const Kernels& kernels)
    : model_(std::move(model)), kernels_(kernels) {
  const std::vector<int> widths = model_.Widths();
  const int plain_numbers = model_.tabular ? 0 : model_.inputs.numbers;
  const int embedded = model_.inputs.embedded_inputs() + model_.number_inputs() - plain_numbers;
  int64_t transposed_size = 0;
  for (size_t l = 0; l + 1 < widths.size(); ++l) {
    const Layer& layer =
        layers_.emplace_back(Layer{.inputs = widths[l],
                                   .first_dense = l == 0 ? embedded : 0,
                                   .dense_inputs = l == 0 ? plain_numbers : widths[l],
                                   .passing = WholeLines(l == 0 ? embedded : widths[l]),
                                   .outputs = widths[l + 1],
                                   .stride = Stride(widths[l + 1]),
                                   .offset = flat_size_});
    flat_size_ += (1 + std::max(layer.inputs, layer.passing)) * layer.stride;
    work_per_row_ += int64_t{layer.first_dense + layer.dense_inputs} * layer.outputs;
    if (layer.passing > 0) transposed_size += WholeLines(layer.outputs) * Stride(layer.passing);
  }
  layers_end_ = flat_size_;
  if (model_.tabular) LayOutTabular(*model_.tabular);
  embeddings_ = flat_size_;
  flat_size_ += int64_t{model_.inputs.embedded_slots} * kEmbeddingSize;
  transposed_ = FloatBuffer(transposed_size);
  float* next = transposed_.data();
  for (Layer& layer : layers_) {
    if (layer.passing == 0) continue;
    layer.transposed = {next, Stride(layer.passing)};
    next = layer.transposed.Row(WholeLines(layer.outputs));
  }
}

void MlpNetwork::LayOutTabular(const TabularParts& parts) {
  for (Layer& layer : std::span(layers_).first(model_.hidden.size()))
    layer.shares = std::exchange(flat_size_, flat_size_ + WholeLines(layer.outputs));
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
  const int64_t embedded_stride = Stride(layers_.front().first_dense);
  const bool keeps_bends = model_.tabular.has_value();
  const int matrices = 1 + (keeps_slopes ? 1 : 0) + (keeps_bends ? 1 : 0);
  int64_t size = kChunkRows * embedded_stride;
  for (const Layer& layer : layers_) size += kChunkRows * layer.stride * matrices;
  Scratch scratch{.memory = FloatBuffer(size)};
  float* next = scratch.memory.data();
  for (const Layer& layer : layers_) {
    const auto take = [&] {
      return Matrix{std::exchange(next, next + kChunkRows * layer.stride), layer.stride};
    };
    scratch.layers.push_back({.width = layer.outputs,
                              .values = take(),
                              .slopes = keeps_slopes ? take() : Matrix(),
                              .bends = keeps_bends ? take() : Matrix()});
  }
  scratch.embedded = {next, embedded_stride};
  return scratch;
}

template <typename TensorsType, typename Visit>
void MlpNetwork::Zip(TensorsType& tensors, float* flat, const Visit& visit) const {
  for (size_t l = 0; l < layers_.size(); ++l) {
    const Layer& layer = layers_[l];
    auto* weight = tensors[2 * l].values.data();
    for (int out = 0; out < layer.outputs; ++out) {
      for (int in = 0; in < layer.inputs; ++in) visit(*weight++, layer.Weights(flat).Row(in)[out]);
      visit(tensors[2 * l + 1].values[out], layer.Bias(flat)[out]);
    }
  }
  // The other tensors are in their own order, with each row padded to whole lines.
  int64_t row = layers_end_;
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

Range MlpNetwork::FlatPart(int part, int parts, int64_t end) const {
  const auto band_start = [this](int64_t position) {
    if (position >= layers_end_) return position / kLineFloats * kLineFloats;
    const Layer& layer =
        *std::prev(std::ranges::upper_bound(layers_, position, {}, &Layer::offset));
    const int64_t first = layer.offset + layer.stride;
    const int64_t band = kLineFloats * layer.stride;
    return position < first ? layer.offset : first + (position - first) / band * band;
  };
  const Range even = Range{0, end}.Part(part, parts);
  return {band_start(even.begin), band_start(even.end)};
}

void MlpNetwork::OnWeightsChanged(float* weights, Range part) {
  for (const Layer& layer : layers_) {
    if (layer.passing == 0) continue;
    const auto row_at = [&](int64_t position) {
      return static_cast<int>(
          std::clamp<int64_t>((position - layer.offset) / layer.stride - 1, 0, layer.passing));
    };
    const int begin = row_at(part.begin);
    kernels_.transpose(layer.Weights(weights).Row(begin), layer.stride, row_at(part.end) - begin,
                       WholeLines(layer.outputs),
                       {layer.transposed.data + begin, layer.transposed.stride});
  }
}

Lookup MlpNetwork::OneHots(float* flat, const MlpInputs& inputs, int rows) const {
  const Layer& first = layers_.front();
  return {.rows = rows,
          .width = first.outputs,
          .indexes = inputs.categories,
          .indexes_per_row = model_.inputs.one_hot_columns,
          .indexes_stride = model_.inputs.categorical_columns(),
          .table = {first.DenseWeights(flat).Row(first.dense_inputs), first.stride}};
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
  const Layer& first = layers_.front();
  const Matrix values = scratch.layers.front().values;
  kernels_.gather_rows(OneHots(weights, inputs, rows), first.Bias(weights), values);
  if (first.first_dense == 0) return;
  Matrix place = scratch.embedded;
  for (int column = 0; column < model_.inputs.embedded_columns;
       ++column, place.data += kEmbeddingSize) {
    kernels_.gather_rows(Embeddings(weights, inputs, rows, column), kZeros.data(), place);
  }
  kernels_.embed_numbers(Numbers(weights, inputs, rows, scratch));
  kernels_.multiply({.m = rows,
                     .n = first.outputs,
                     .k = first.first_dense,
                     .a = scratch.embedded.data,
                     .a_stride = scratch.embedded.stride,
                     .b = first.Weights(weights),
                     .c = values,
                     .start = values});
}

void MlpNetwork::BackwardLookups(float* weights, const MlpInputs& inputs, int rows,
                                 Scratch& scratch, float* gradients) const {
  const Layer& first = layers_.front();
  const Matrix deltas = scratch.layers.front().values;
  kernels_.scatter_rows(OneHots(gradients, inputs, rows), deltas);
  if (first.first_dense == 0) return;
  kernels_.multiply({.m = first.first_dense,
                     .n = first.outputs,
                     .k = rows,
                     .a = scratch.embedded.data,
                     .a_stride = scratch.embedded.stride,
                     .a_transposed = true,
                     .b = deltas,
                     .c = first.Weights(gradients),
                     .start = first.Weights(gradients)});
  kernels_.multiply({.m = rows,
                     .n = first.first_dense,
                     .k = first.outputs,
                     .a = deltas.data,
                     .a_stride = deltas.stride,
                     .b = first.transposed,
                     .c = scratch.embedded});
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
    const Layer& layer = layers_[l];
    Units& units = scratch.layers[l];
    units.rows = rows;
    const bool hidden = l + 1 < layers_.size();
    const bool relu = model_.activation == Activation::kRelu;
    GemmArgs product{.m = rows,
                     .n = layer.outputs,
                     .k = layer.dense_inputs,
                     .a = l == 0 ? inputs.numbers : scratch.layers[l - 1].values.data,
                     .a_stride = l == 0 ? layer.dense_inputs : layers_[l - 1].stride,
                     .b = layer.DenseWeights(weights),
                     .c = units.values,
                     .start = {layer.Bias(weights), 0},
                     .finish = hidden && relu ? GemmArgs::Finish::kRelu : GemmArgs::Finish::kNone};
    if (layer.dense_inputs < layer.inputs) {
      ForwardLookups(weights, inputs, rows, scratch);
      product.start = units.values;
    }
    kernels_.multiply(product);
    if (hidden && !relu) kernels_.activate(model_.activation, units, weights + layer.shares);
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
    const Layer& layer = layers_[l];
    const Matrix deltas = scratch.layers[l].values;
    kernels_.add_rows(deltas, rows, layer.outputs, layer.Bias(gradients));
    kernels_.multiply({.m = layer.dense_inputs,
                       .n = layer.outputs,
                       .k = rows,
                       .a = l == 0 ? inputs.numbers : scratch.layers[l - 1].values.data,
                       .a_stride = l == 0 ? layer.dense_inputs : layers_[l - 1].stride,
                       .a_transposed = true,
                       .b = deltas,
                       .c = layer.DenseWeights(gradients),
                       .start = layer.DenseWeights(gradients)});
    if (l == 0) {
      BackwardLookups(weights, inputs, rows, scratch, gradients);
      break;
    }
    const Units& below = scratch.layers[l - 1];
    const bool relu = below.slopes.data == nullptr;
    const GemmArgs::Finish gated =
        relu ? GemmArgs::Finish::kWherePositive : GemmArgs::Finish::kTimesGate;
    kernels_.multiply({.m = rows,
                       .n = layer.inputs,
                       .k = layer.outputs,
                       .a = deltas.data,
                       .a_stride = deltas.stride,
                       .b = layer.transposed,
                       .c = below.values,
                       .finish = model_.tabular ? GemmArgs::Finish::kNone : gated,
                       .gate = relu ? below.values : below.slopes,
                       .gate_scale = 1 / (1 - model_.dropout)});
    if (model_.tabular) kernels_.unbend(below, gradients + layers_[l - 1].shares);
  }
  return loss;
}

}  // namespace muster
