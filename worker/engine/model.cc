#include "worker/engine/model.h"

#include <algorithm>
#include <cmath>

#include "core/hash.h"

namespace muster {

std::vector<int> ModelConfig::Widths() const {
  std::vector<int> widths = {inputs.inputs()};
  for (const int width : hidden) widths.push_back(width);
  widths.push_back(outputs);
  return widths;
}

Tensors ZeroTensors(const ModelConfig& model) {
  const std::vector<int> widths = model.Widths();
  Tensors tensors;
  for (size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const int64_t in = widths[layer];
    const int64_t out = widths[layer + 1];
    const std::string prefix = absl::StrCat("layers.", layer);
    tensors.push_back({prefix + ".weight", {out, in}, std::vector<float>(out * in)});
    tensors.push_back({prefix + ".bias", {out}, std::vector<float>(out)});
  }
  if (const int64_t slots = model.inputs.embedded_slots; slots > 0) {
    tensors.push_back(
        {"embeddings.weight", {slots, kEmbeddingSize}, std::vector<float>(slots * kEmbeddingSize)});
  }
  return tensors;
}

absl::Status CheckShapes(const ModelConfig& model, const Tensors& tensors) {
  const auto alike = [](const NamedTensor& a, const NamedTensor& b) {
    return a.name == b.name && a.shape == b.shape && a.values.size() == b.values.size();
  };
  if (std::ranges::equal(tensors, ZeroTensors(model), alike)) return absl::OkStatus();
  return Invalid("the tensors do not have the names and shapes of the model's parameters");
}

Tensors InitialWeights(const ModelConfig& model, uint64_t seed) {
  const std::vector<int> widths = model.Widths();
  Tensors tensors = ZeroTensors(model);
  for (size_t t = 0; t < tensors.size(); ++t) {
    const uint64_t key = Draw(StreamKey(seed, Stream::kWeights), t);
    const bool embeddings = t / 2 + 1 == widths.size();
    const double bound = embeddings ? 0.05 : 1 / std::sqrt(widths[t / 2]);
    for (uint64_t i = 0; float& value : tensors[t].values) {
      value = static_cast<float>((2 * UnitInterval(Draw(key, i++)) - 1) * bound);
    }
  }
  return tensors;
}

absl::StatusOr<ModelInputs> ModelInputs::Of(const ModelConfig& model, const Batch& batch) {
  ModelInputs inputs{.ids = batch.ids.data(), .weights = batch.weights.data()};
  MUSTER_ASSIGN_OR_RETURN(inputs.numbers, batch.Find<float>(kNumbersArray, model.inputs.numbers));
  MUSTER_ASSIGN_OR_RETURN(
      inputs.categories, batch.Find<int32_t>(kCategoriesArray, model.inputs.categorical_columns()));
  MUSTER_ASSIGN_OR_RETURN(inputs.targets, batch.Find<float>(kTargetArray, 1));
  return inputs;
}

}  // namespace muster
