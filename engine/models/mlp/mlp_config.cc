#include "engine/models/mlp/mlp_config.h"

#include "engine/models/mlp/tabular.h"

namespace muster {

std::vector<int> MlpConfig::Widths() const {
  std::vector<int> widths = {inputs.embedded_inputs() + number_inputs() + inputs.one_hot_slots};
  for (const int width : hidden) widths.push_back(width);
  widths.push_back(outputs);
  return widths;
}

Tensors ZeroTensors(const MlpConfig& model) {
  const std::vector<int> widths = model.Widths();
  Tensors tensors;
  for (size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const int64_t in = widths[layer];
    const int64_t out = widths[layer + 1];
    const std::string prefix = absl::StrCat("layers.", layer);
    tensors.push_back(ZeroTensor(prefix + ".weight", {out, in}));
    tensors.push_back(ZeroTensor(prefix + ".bias", {out}));
  }
  if (model.tabular) AppendTabularTensors(model, *model.tabular, tensors);
  AppendEmbeddings(model.inputs.embedded_slots, tensors);
  return tensors;
}

Tensors InitialWeights(const MlpConfig& model, uint64_t seed) {
  const std::vector<int> widths = model.Widths();
  Tensors tensors = ZeroTensors(model);
  if (model.tabular) {
    DrawTabularWeights(model, *model.tabular, seed, tensors);
  } else {
    DrawWeights(seed, [&](size_t tensor) { return widths[tensor / 2]; }, tensors);
  }
  return tensors;
}

absl::StatusOr<MlpInputs> MlpInputs::Of(const MlpConfig& model, const Batch& batch) {
  MlpInputs inputs{.ids = batch.ids.data(), .weights = batch.weights.data()};
  MUSTER_ASSIGN_OR_RETURN(inputs.numbers, batch.Find<float>(kNumbersArray, model.inputs.numbers));
  MUSTER_ASSIGN_OR_RETURN(
      inputs.categories, batch.Find<int32_t>(kCategoriesArray, model.inputs.categorical_columns()));
  MUSTER_ASSIGN_OR_RETURN(inputs.targets, batch.Find<float>(kTargetArray, model.inputs.targets));
  return inputs;
}

}  // namespace muster
