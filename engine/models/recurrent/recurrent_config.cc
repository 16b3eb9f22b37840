#include "engine/models/recurrent/recurrent_config.h"

#include <cmath>

namespace muster {

int RecurrentConfig::gates() const {
  if (cell == Cell::kRnn) return 1;
  return cell == Cell::kLstm ? 4 : 3;
}

RecurrentConfig RecurrentConfigFor(const WindowSpec& spec) {
  const InputShape shape = spec.schema.Shape();
  return {.inputs = spec.Inputs(),
          .embedded_columns = shape.embedded_columns,
          .embedded_slots = shape.embedded_slots,
          .training_steps = spec.training_steps,
          .lags = spec.lags,
          .horizon = spec.horizon};
}

Tensors ZeroTensors(const RecurrentConfig& model) {
  Tensors tensors;
  const int64_t units = int64_t{model.gates()} * model.hidden;
  for (int l = 0; l < model.layers; ++l) {
    tensors.push_back(ZeroTensor(absl::StrCat("rnn.weight_ih_l", l), {units, model.InputsOf(l)}));
    tensors.push_back(ZeroTensor(absl::StrCat("rnn.weight_hh_l", l), {units, model.hidden}));
    tensors.push_back(ZeroTensor(absl::StrCat("rnn.bias_ih_l", l), {units}));
    tensors.push_back(ZeroTensor(absl::StrCat("rnn.bias_hh_l", l), {units}));
  }
  tensors.push_back(ZeroTensor("head.weight", {model.outputs(), model.hidden}));
  tensors.push_back(ZeroTensor("head.bias", {model.outputs()}));
  AppendEmbeddings(model.embedded_slots, tensors);
  return tensors;
}

Tensors InitialWeights(const RecurrentConfig& model, uint64_t seed) {
  Tensors tensors = ZeroTensors(model);
  DrawWeights(seed, [&](size_t /*tensor*/) { return model.hidden; }, tensors);
  return tensors;
}

absl::StatusOr<WindowInputs> WindowInputs::Of(const RecurrentConfig& model, const Batch& batch) {
  WindowInputs of{.steps = batch.WidthOf(kTargetArray), .ids = batch.ids.data()};
  MUSTER_ASSIGN_OR_RETURN(of.inputs, batch.Find<float>(kInputsArray, of.steps * model.inputs));
  MUSTER_ASSIGN_OR_RETURN(of.targets, batch.Find<float>(kTargetArray, of.steps));
  MUSTER_ASSIGN_OR_RETURN(of.observed, batch.Find<float>(kObservedArray, of.steps));
  MUSTER_ASSIGN_OR_RETURN(of.frames, batch.Find<float>(kFrameArray, HeadFrame::kFloats));
  MUSTER_ASSIGN_OR_RETURN(of.categories,
                          batch.Find<int32_t>(kCategoriesArray, model.embedded_columns));
  MUSTER_ASSIGN_OR_RETURN(of.keys, batch.Find<int32_t>(kKeyArray, 1));
  return of;
}

}  // namespace muster
