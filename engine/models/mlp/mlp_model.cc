#include "engine/models/mlp/mlp_model.h"

#include "engine/models/mlp/fused_mlp.h"
#include "engine/models/mlp/mlp_onnx.h"
#include "engine/models/mlp/mlp_script.h"
#include "engine/models/mlp/tabular.h"
#include "engine/models/mlp/torch_mlp.h"
#include "engine/samples/synthetic_samples.h"
#include "engine/torch/kernel_choice.h"
#include "engine/train/scoring.h"

namespace muster {

DeviceCheckModel MlpModel::ForDeviceCheck() {
  const MlpConfig config{.inputs = {.numbers = 5,
                                    .one_hot_columns = 1,
                                    .one_hot_slots = 3,
                                    .embedded_columns = 1,
                                    .embedded_slots = 6},
                         .hidden = {16},
                         .outputs = 3,
                         .activation = Activation::kTanh,
                         .dropout = 0.2F,
                         .loss = Loss::kCrossEntropy};
  return {"a perceptron", std::make_shared<MlpModel>(config, Schema())};
}

absl::StatusOr<std::unique_ptr<Engine>> MlpModel::MakeEngine(const EngineSettings& settings) {
  EngineSettings paced = settings;
  if (config_.tabular) paced.optimizer.paces = TabularPaces(config_);
  if (settings.backend == Backend::kTorch) return MakeTorchMlp(config_, paced);
  return MakeFusedMlp(config_, paced, ChooseKernels(paced));
}

std::unique_ptr<Samples> MlpModel::MakeSyntheticSamples(int64_t count) const {
  auto samples = std::make_unique<SyntheticSamples>(count, 1);
  samples->Add<float>(kNumbersArray, config_.inputs.numbers, -2, 2);
  samples->AddCategories(config_.inputs);
  const bool classes = config_.loss == Loss::kCrossEntropy;
  samples->Add<float>(kTargetArray, config_.inputs.targets, 0, classes ? config_.outputs : 1,
                      classes);
  return samples;
}

std::unique_ptr<Validator> MlpModel::MakeValidator() const {
  return std::make_unique<Scorer>(Scorer::Options{config_.loss, config_.outputs, config_.smoothing,
                                                  Scorer::ColumnsOf(schema_)});
}

absl::StatusOr<std::string> MlpModel::Export(const Tensors& weights) const {
  return ToTorchScript(schema_, config_, weights);
}

int64_t MlpModel::work_per_row() const {
  std::vector<int> widths = config_.Widths();
  widths.front() += config_.inputs.one_hot_columns - config_.inputs.one_hot_slots;
  int64_t work = 0;
  for (size_t layer = 1; layer < widths.size(); ++layer)
    work += int64_t{widths[layer - 1]} * widths[layer];
  return work;
}

std::string MlpModel::AddToOnnx(std::span<const NamedTensor> weights, const OnnxBatch& batch,
                                OnnxGraph& graph) const {
  return AddMlpToOnnx(config_, weights, batch, graph);
}

}  // namespace muster
