#include "engine/models/direct/direct_config.h"

#include <algorithm>
#include <string>

namespace muster {

DirectConfig DirectConfigFor(const WindowSpec& spec) {
  const DirectLayout layout(spec);
  const InputShape shape = spec.schema.Shape();
  return {.inputs = layout.inputs,
          .step_inputs = layout.step_inputs,
          .profiles = layout.profiles,
          .horizon = spec.horizon,
          .embedded_columns = shape.embedded_columns,
          .embedded_slots = shape.embedded_slots};
}

Tensors ZeroTensors(const DirectConfig& model) {
  Tensors tensors;
  const auto add = [&](const std::string& name, int64_t inputs, int64_t outputs, bool has_bias) {
    tensors.push_back(ZeroTensor(name + ".weight", {outputs, inputs}));
    if (has_bias) tensors.push_back(ZeroTensor(name + ".bias", {outputs}));
  };
  add("input", model.embedded_inputs() + model.inputs, model.hidden, true);
  for (int block = 0; block < model.layers; ++block) {
    add(absl::StrCat("blocks.", block, ".up"), model.hidden, model.hidden, true);
    add(absl::StrCat("blocks.", block, ".down"), model.hidden, model.hidden, false);
  }
  add("codes", model.hidden, int64_t{model.horizon} * kStepCode, true);
  add("mix", model.hidden, model.mixed(), true);
  add("skip", model.inputs, model.mixed(), false);
  add("step.hidden", kStepCode + model.step_inputs, kStepUnits, true);
  add("step.knots", kStepUnits, kKnots, true);
  AppendEmbeddings(model.embedded_slots, tensors);
  return tensors;
}

Tensors InitialWeights(const DirectConfig& model, uint64_t seed) {
  Tensors tensors = ZeroTensors(model);
  const auto inputs_of = [&](size_t t) {
    return static_cast<int>(tensors[tensors[t].shape.size() == 1 ? t - 1 : t].shape.back());
  };
  DrawWeights(seed, inputs_of, tensors);
  const auto zeroed = [&](std::string_view name) -> std::vector<float>& {
    std::vector<float>& values = std::ranges::find(tensors, name, &NamedTensor::name)->values;
    std::ranges::fill(values, 0);
    return values;
  };
  for (const char* name : {"mix.weight", "skip.weight", "step.knots.weight"}) zeroed(name);
  std::fill_n(zeroed("mix.bias").begin() + model.horizon, model.profiles,
              0.5F / DirectConfig::kMixFactor / static_cast<float>(std::max(1, model.profiles)));
  std::ranges::transform(kKnotLevels, zeroed("step.knots.bias").begin(),
                         [](double level) { return static_cast<float>(0.55 * Logit(level)); });
  return tensors;
}

absl::StatusOr<DirectInputs> DirectInputs::Of(const DirectConfig& model, const Batch& batch) {
  DirectInputs of{.ids = batch.ids.data(), .weights = batch.weights.data()};
  MUSTER_ASSIGN_OR_RETURN(of.inputs, batch.Find<float>(kInputsArray, model.inputs));
  MUSTER_ASSIGN_OR_RETURN(of.steps,
                          batch.Find<float>(kStepsArray, model.horizon * model.step_inputs));
  MUSTER_ASSIGN_OR_RETURN(of.targets, batch.Find<float>(kTargetArray, model.horizon));
  MUSTER_ASSIGN_OR_RETURN(of.observed, batch.Find<float>(kObservedArray, model.horizon));
  MUSTER_ASSIGN_OR_RETURN(of.categories,
                          batch.Find<int32_t>(kCategoriesArray, model.embedded_columns));
  return of;
}

}  // namespace muster
