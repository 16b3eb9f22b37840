#include "engine/models/mlp/tabular.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <absl/strings/str_cat.h>

#include "core/base/hash.h"

namespace muster {
namespace {

std::string LayerName(size_t layer, const char* part) {
  return absl::StrCat("layers.", layer, ".", part);
}

}  // namespace

TabularParts TabularPartsFor(const Schema& schema, int waves, int bins, float frequency_scale) {
  int most = 0;
  for (const Feature& feature : schema.features)
    most = std::max(most, static_cast<int>(feature.knots.size()) - 1);
  TabularParts parts{
      .waves = waves, .ramps = std::min(bins, most), .frequency_scale = frequency_scale};
  const size_t numbers = schema.Shape().numbers;
  parts.middles.resize(parts.ramps * numbers);
  parts.slopes.resize(parts.ramps * numbers);
  size_t number = 0;
  for (const Feature& feature : schema.features) {
    if (feature.categorical()) continue;
    const int gaps = static_cast<int>(feature.knots.size()) - 1;
    const int ramps = std::min(parts.ramps, gaps);
    for (int ramp = 0; ramp < ramps; ++ramp) {
      const float low = feature.knots[ramp * gaps / ramps];
      const float high = feature.knots[(ramp + 1) * gaps / ramps];
      parts.middles[ramp * numbers + number] = (low + high) / 2;
      parts.slopes[ramp * numbers + number] = 1 / (high - low);
    }
    ++number;
  }
  return parts;
}

void AppendTabularTensors(const MlpConfig& model, const TabularParts& parts, Tensors& tensors) {
  for (size_t layer = 0; layer < model.hidden.size(); ++layer)
    tensors.push_back(ZeroTensor(LayerName(layer, "share"), {model.hidden[layer]}));
  const int64_t numbers = model.inputs.numbers;
  if (numbers == 0) return;
  tensors.push_back(ZeroTensor("numbers.gain", {numbers}));
  if (parts.waves > 0) {
    tensors.push_back(ZeroTensor("numbers.frequency", {parts.waves, numbers}));
    tensors.push_back(ZeroTensor("numbers.phase", {parts.waves, numbers}));
    tensors.push_back(ZeroTensor("numbers.waves", {parts.waves, kNumberEmbeddingSize, numbers}));
  }
  if (parts.ramps > 0)
    tensors.push_back(ZeroTensor("numbers.ramps", {parts.ramps, kNumberEmbeddingSize, numbers}));
}

void DrawTabularWeights(const MlpConfig& model, const TabularParts& parts, uint64_t seed,
                        Tensors& tensors) {
  const std::vector<int> widths = model.Widths();
  // The bounds of uniform draws. Other tensors begin at 0.
  std::map<std::string, double> bounds = {
      {"numbers.frequency", 2 * std::numbers::pi * std::numbers::sqrt3 * parts.frequency_scale},
      {"numbers.phase", std::numbers::pi},
      {"numbers.waves", 1 / std::sqrt(std::max(1, parts.waves))},
      {"embeddings.weight", 0.05}};
  for (size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    // About the squared length of the layer's input.
    const double square =
        layer > 0 ? widths[layer] / 2.0 : model.inputs.numbers + model.inputs.categorical_columns();
    const bool last = layer == model.hidden.size();
    bounds[LayerName(layer, "weight")] = std::sqrt(3 / square) * (last ? 0.1 : 1);
    bounds[LayerName(layer, "bias")] = last ? 0 : 1;
  }
  for (uint64_t t = 0; NamedTensor& tensor : tensors) {
    const uint64_t key = Draw(StreamKey(seed, Stream::kWeights), t++);
    const double bound = bounds[tensor.name];
    const double center = tensor.name == "numbers.gain" || tensor.name.ends_with(".share") ? 1 : 0;
    for (uint64_t i = 0; float& value : tensor.values)
      value = static_cast<float>(center + (2 * UnitInterval(Draw(key, i++)) - 1) * bound);
  }
}

std::map<std::string, Pace> TabularPaces(const MlpConfig& model) {
  std::map<std::string, Pace> paces = {
      {"numbers.gain", {6, 6}},      {"numbers.frequency", {0.6, 0.1}},
      {"numbers.phase", {0.1, 0}},   {"numbers.waves", {0.1, 0.1}},
      {"numbers.ramps", {0.1, 0.1}}, {"embeddings.weight", {0.25, 1}}};
  const std::vector<int> widths = model.Widths();
  for (size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    paces[LayerName(layer, "weight")] = {1 / std::sqrt(widths[layer]), 1};
    paces[LayerName(layer, "bias")] = {0.1, 0};
    paces[LayerName(layer, "share")] = {0.1, 0};
  }
  return paces;
}

}  // namespace muster
