#include "engine/models/recurrent/recurrent_model.h"

#include <algorithm>

#include "engine/forecast/heads.h"
#include "engine/forecast/window_loss.h"
#include "engine/forecast/window_samples.h"
#include "engine/models/recurrent/recurrent_engines.h"
#include "engine/models/recurrent/recurrent_script.h"
#include "engine/samples/synthetic_samples.h"
#include "engine/torch/kernel_choice.h"

namespace muster {

DeviceCheckModel RecurrentModel::ForDeviceCheck() {
  const RecurrentConfig config{.inputs = 3,
                               .hidden = 8,
                               .layers = 2,
                               .dropout = 0.2F,
                               .head = Head::kStudentT,
                               .training_steps = 5,
                               .lags = {1}};
  return {"an LSTM", std::make_shared<RecurrentModel>(config, WindowSpec())};
}

absl::StatusOr<std::unique_ptr<Engine>> RecurrentModel::MakeEngine(const EngineSettings& settings) {
  if (settings.backend == Backend::kTorch) return MakeTorchRecurrent(config_, settings);
  EngineSettings own = settings;
  return MakeFusedRecurrent(config_, own, ChooseKernels(own));
}

std::unique_ptr<Samples> RecurrentModel::MakeSamples(const Windows& windows, WindowUse use) const {
  return std::make_unique<WindowSamples>(windows, use);
}

std::unique_ptr<Forecasts> RecurrentModel::MakeForecasts(const Windows& windows,
                                                         Engine& engine) const {
  return std::make_unique<PathForecasts>(windows, dynamic_cast<Forecaster&>(engine), config_.paths);
}

std::unique_ptr<Samples> RecurrentModel::MakeSyntheticSamples(int64_t count) const {
  const int steps = config_.training_steps;
  auto samples = std::make_unique<SyntheticSamples>(count, static_cast<float>(steps));
  samples->Add<float>(kInputsArray, steps * config_.inputs, -2, 2);
  samples->Add<float>(kTargetArray, steps, 0, 4, config_.head == Head::kNegativeBinomial);
  samples->Add<float>(kObservedArray, steps, 1, 1);
  samples->Add<float>(kFrameArray, HeadFrame::kFloats, 1, 1);
  samples->AddCategories(
      {.embedded_columns = config_.embedded_columns, .embedded_slots = config_.embedded_slots});
  samples->Add<int32_t>(kKeyArray, 1, 0, INT32_MAX);
  return samples;
}

std::unique_ptr<Validator> RecurrentModel::MakeValidator() const {
  const auto loss = [head = config_.head](std::span<const float> outputs, float target,
                                          float level) {
    HeadOutputs own{};
    std::ranges::copy(outputs, own.begin());
    return DifferentiateHead(head, target, level, own);
  };
  return std::make_unique<WindowLoss>(windows_.ForecastShape().steps, loss);
}

absl::StatusOr<std::string> RecurrentModel::Export(const Tensors& weights) const {
  return ToTorchScript(windows_, config_, weights);
}

}  // namespace muster
