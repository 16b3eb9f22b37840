#include "engine/models/direct/direct_network.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/api/time_account.h"

namespace muster {
namespace {

static_assert(kKnots <= kLineFloats, "a step's offsets are one line");

constexpr auto kLevels = [] {
  std::array<float, kKnots> levels{};
  std::ranges::copy(kKnotLevels, levels.begin());
  return levels;
}();

// The mix and the knots are in float32 in any precision, since they give the forecast's digits.
std::vector<DenseLayer::Shape> ShapesOf(const DirectConfig& model, Precision precision) {
  const int hidden = model.hidden;
  std::vector<DenseLayer::Shape> shapes = {
      {model.embedded_inputs() + model.inputs, hidden, precision}};
  for (int block = 0; block < model.layers; ++block)
    shapes.insert(shapes.end(), {{hidden, hidden, precision}, {hidden, hidden, precision, false}});
  shapes.insert(shapes.end(),
                {{hidden, model.horizon * kStepCode, precision},
                 {hidden, model.mixed()},
                 {.inputs = model.inputs, .outputs = model.mixed(), .has_bias = false},
                 {kStepCode + model.step_inputs, kStepUnits, precision},
                 {kStepUnits, kKnots}});
  return shapes;
}

DenseLayer::Rows Between(int rows, Matrix inputs, Matrix outputs) {
  return {rows, inputs.data, inputs.stride, outputs};
}

// One window's mix, and the inputs that it gates.
struct WindowMix {
  const DirectConfig& model;
  const float* values;
  const float* steps;

  float log_spread() const { return DirectConfig::kMixFactor * values[model.mixed() - 1]; }
  float Spread() const {
    return std::exp(
        std::clamp(log_spread(), DirectConfig::kLeastLogSpread, DirectConfig::kMostLogSpread));
  }
  // Writes the location of each step's knots.
  void Locate(float* locations) const {
    const int horizon = model.horizon;
    std::copy_n(values, horizon, locations);
    for (int64_t input = 0; input < model.step_inputs; ++input) {
      const float gate = values[horizon + input];
#pragma omp simd
      for (int ahead = 0; ahead < horizon; ++ahead)
        locations[ahead] += gate * steps[input * horizon + ahead];
    }
    for (int ahead = 0; ahead < horizon; ++ahead) locations[ahead] *= DirectConfig::kMixFactor;
  }
};

}  // namespace

DirectNetwork::DirectNetwork(const DirectConfig& model, Precision precision, const Kernels& kernels)
    : model_(model),
      kernels_(kernels),
      layers_(LayOutLayers(ShapesOf(model, precision), kernels)),
      decoded_rows_(std::max(1, 96 / model.horizon)) {}

DirectNetwork::Scratch DirectNetwork::MakeScratch() const {
  Scratch scratch;
  const auto take = [&](int64_t rows, int64_t stride) {
    return Matrix{scratch.memory.emplace_back(rows * stride).data(), stride};
  };
  const auto by_window = [&](int width) { return take(chunk_rows(), StrideFor(width)); };
  scratch.inputs = by_window(model_.embedded_inputs() + model_.inputs);
  for (int block = 0; block <= model_.layers; ++block)
    scratch.states.push_back(by_window(model_.hidden));
  for (int block = 0; block < model_.layers; ++block)
    scratch.units.push_back(by_window(model_.hidden));
  scratch.codes = by_window(model_.horizon * kStepCode);
  scratch.mix = by_window(model_.mixed());
  scratch.state_deltas = by_window(model_.hidden);
  const int64_t steps = int64_t{decoded_rows_} * model_.horizon;
  scratch.step_inputs = take(steps, WholeLines(kStepCode + model_.step_inputs));
  scratch.step_units = take(steps, kStepUnits);
  scratch.offsets = take(steps, kLineFloats);
  scratch.locations = take(1, model_.horizon).data;
  return scratch;
}

Tensors DirectNetwork::Unpack(float* flat) const {
  Tensors tensors = ZeroTensors(model_);
  ZipLayers(layers_, tensors, flat, [](float& to, float from) { to = from; });
  std::copy(flat + embeddings(), flat + flat_size(), tensors.back().values.begin());
  return tensors;
}

void DirectNetwork::Pack(const Tensors& tensors, float* flat) const {
  ZipLayers(layers_, tensors, flat, [](float from, float& to) { to = from; });
  std::copy_n(tensors.back().values.begin(), flat_size() - embeddings(), flat + embeddings());
}

Lookup DirectNetwork::Embeddings(float* flat, const DirectInputs& inputs, int rows,
                                 int column) const {
  return {rows, kEmbeddingSize,          inputs.categories + column,
          1,    model_.embedded_columns, {flat + embeddings(), kEmbeddingSize}};
}

void DirectNetwork::Encode(float* weights, const DirectInputs& inputs, int rows,
                           const uint64_t* dropout_key, const Scratch& scratch) const {
  alignas(64) static constexpr std::array<float, kEmbeddingSize> kNoBias{};
  Matrix place = scratch.inputs;
  for (int column = 0; column < model_.embedded_columns; ++column, place.data += kEmbeddingSize)
    kernels_.gather_rows(Embeddings(weights, inputs, rows, column), kNoBias.data(), place);
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(inputs.inputs + row * model_.inputs, model_.inputs, place.Row(row));

  layers_[0].Forward(weights, Between(rows, scratch.inputs, scratch.states.front()));
  for (size_t block = 0; block < scratch.units.size(); ++block) {
    const Matrix state = scratch.states[block];
    const Matrix units = scratch.units[block];
    layers_[1 + 2 * block].Forward(weights, Between(rows, state, units), {},
                                   GemmArgs::Finish::kRelu);
    if (dropout_key != nullptr && model_.dropout > 0) {
      kernels_.drop(DropoutMask(model_.dropout, *dropout_key, block), inputs.ids,
                    {rows, model_.hidden, units});
    }
    layers_[2 + 2 * block].Forward(weights, Between(rows, units, scratch.states[block + 1]), state);
  }
  layers_[codes_].Forward(weights, Between(rows, scratch.states.back(), scratch.codes));
  layers_[mix_].Forward(weights, Between(rows, scratch.states.back(), scratch.mix));
  layers_[skip_].Forward(weights, Between(rows, place, scratch.mix), scratch.mix);
}

void DirectNetwork::EncodeBackward(float* weights, const DirectInputs& inputs, int rows,
                                   const Scratch& scratch, float* gradients) const {
  const Matrix deltas = scratch.state_deltas;
  layers_[skip_].AddGradients({rows, inputs.inputs, model_.inputs, scratch.mix}, gradients);
  layers_[mix_].AddGradients(Between(rows, scratch.states.back(), scratch.mix), gradients);
  layers_[codes_].AddGradients(Between(rows, scratch.states.back(), scratch.codes), gradients);
  layers_[mix_].PassBack(weights, rows, scratch.mix, {.c = deltas});
  layers_[codes_].PassBack(weights, rows, scratch.codes, {.c = deltas, .start = deltas});
  for (size_t block = scratch.units.size(); block-- > 0;) {
    const Matrix units = scratch.units[block];
    layers_[2 + 2 * block].AddGradients(Between(rows, units, deltas), gradients);
    layers_[2 + 2 * block].PassBack(weights, rows, deltas,
                                    {.c = units,
                                     .finish = GemmArgs::Finish::kWherePositive,
                                     .gate = units,
                                     .gate_scale = 1 / (1 - model_.dropout)});
    layers_[1 + 2 * block].AddGradients(Between(rows, scratch.states[block], units), gradients);
    layers_[1 + 2 * block].PassBack(weights, rows, units, {.c = deltas, .start = deltas});
  }
  layers_[0].AddGradients(Between(rows, scratch.inputs, deltas), gradients);
  Matrix place = scratch.inputs;
  layers_[0]
      .Part(0, model_.embedded_inputs(), /*has_bias=*/false)
      .PassBack(weights, rows, deltas, {.c = place});
  for (int column = 0; column < model_.embedded_columns; ++column, place.data += kEmbeddingSize)
    kernels_.scatter_rows(Embeddings(gradients, inputs, rows, column), place);
}

void DirectNetwork::Decode(float* weights, const DirectInputs& inputs, Range rows,
                           const Scratch& scratch) const {
  int steps = 0;
  const int64_t horizon = model_.horizon;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const float* const given = inputs.From(model_, row).steps;
    for (int64_t ahead = 0; ahead < horizon; ++ahead) {
      float* const step = std::copy_n(scratch.codes.Row(row) + ahead * kStepCode, kStepCode,
                                      scratch.step_inputs.Row(steps++));
      for (int64_t input = 0; input < model_.step_inputs; ++input)
        step[input] = given[input * horizon + ahead];
    }
  }
  layers_[step_hidden_].Forward(weights, Between(steps, scratch.step_inputs, scratch.step_units),
                                {}, GemmArgs::Finish::kRelu);
  layers_[step_knots_].Forward(weights, Between(steps, scratch.step_units, scratch.offsets));
}

void DirectNetwork::DecodeBackward(float* weights, Range rows, const Scratch& scratch,
                                   float* gradients) const {
  const auto steps = static_cast<int>(rows.size() * model_.horizon);
  const Matrix units = scratch.step_units;
  layers_[step_knots_].AddGradients(Between(steps, units, scratch.offsets), gradients);
  layers_[step_knots_].PassBack(
      weights, steps, scratch.offsets,
      {.c = units, .finish = GemmArgs::Finish::kWherePositive, .gate = units});
  layers_[step_hidden_].AddGradients(Between(steps, scratch.step_inputs, units), gradients);
  layers_[step_hidden_]
      .Part(0, kStepCode, /*has_bias=*/false)
      .PassBack(weights, steps, units, {.c = scratch.step_inputs});
  for (int64_t row = rows.begin, step = 0; row < rows.end; ++row) {
    for (int64_t ahead = 0; ahead < model_.horizon; ++ahead) {
      std::copy_n(scratch.step_inputs.Row(step++), kStepCode,
                  scratch.codes.Row(row) + ahead * kStepCode);
    }
  }
}

float DirectNetwork::Differentiate(const DirectInputs& window, float* mix, float* offsets,
                                   float* locations) const {
  const WindowMix own{model_, mix, window.steps};
  const float spread = own.Spread();
  own.Locate(locations);
  const QuantileSums sums =
      kernels_.differentiate_quantiles({.steps = model_.horizon,
                                        .levels = kLevels,
                                        .targets = window.targets,
                                        .weights = window.observed,
                                        .factor = *window.weights == 0 ? 0 : 2.0F / kKnots,
                                        .spread = spread,
                                        .locations = locations,
                                        .offsets = offsets});
  for (int ahead = 0; ahead < model_.horizon; ++ahead)
    mix[ahead] = DirectConfig::kMixFactor * locations[ahead];
  const bool clamped = own.log_spread() < DirectConfig::kLeastLogSpread ||
                       own.log_spread() > DirectConfig::kMostLogSpread;
  mix[model_.mixed() - 1] = clamped ? 0 : DirectConfig::kMixFactor * spread * sums.by_spread;
  for (int64_t input = 0; input < model_.step_inputs; ++input) {
    const float* const steps = window.steps + input * model_.horizon;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int ahead = 0; ahead < model_.horizon; ++ahead) sum += mix[ahead] * steps[ahead];
    mix[model_.horizon + input] = sum;
  }
  return sums.loss;
}

void DirectNetwork::Predict(float* weights, const DirectInputs& inputs, int rows, Scratch& scratch,
                            float* outputs) const {
  Encode(weights, inputs, rows, nullptr, scratch);
  for (int row = 0; row < rows; ++row) {
    if (row % decoded_rows_ == 0)
      Decode(weights, inputs, {row, std::min(rows, row + decoded_rows_)}, scratch);
    const WindowMix own{model_, scratch.mix.Row(row), inputs.From(model_, row).steps};
    const float spread = own.Spread();
    own.Locate(scratch.locations);
    const float* offsets = scratch.offsets.Row(int64_t{row % decoded_rows_} * model_.horizon);
    for (int ahead = 0; ahead < model_.horizon; ++ahead, offsets += kLineFloats) {
      const float location = scratch.locations[ahead];
      for (int knot = 0; knot < kKnots; ++knot) *outputs++ = location + spread * offsets[knot];
    }
  }
}

double DirectNetwork::Accumulate(float* weights, const DirectInputs& inputs, int rows,
                                 uint64_t dropout_key, Scratch& scratch, float* gradients) const {
  TimeAccount::Spend(Activity::kForward);
  Encode(weights, inputs, rows, &dropout_key, scratch);
  // The decoder goes forward and back on a few windows at a time, and mostly back.
  TimeAccount::Spend(Activity::kBackward);
  double loss = 0;
  for (int first = 0; first < rows; first += decoded_rows_) {
    const Range some = {first, std::min(rows, first + decoded_rows_)};
    Decode(weights, inputs, some, scratch);
    for (int64_t row = some.begin; row < some.end; ++row) {
      loss += Differentiate(inputs.From(model_, row), scratch.mix.Row(row),
                            scratch.offsets.Row((row - first) * model_.horizon), scratch.locations);
    }
    DecodeBackward(weights, some, scratch, gradients);
  }
  EncodeBackward(weights, inputs, rows, scratch, gradients);
  return loss;
}

}  // namespace muster
