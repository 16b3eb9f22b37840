#include "engine/models/recurrent/recurrent_model.h"

#include "engine/forecast/backtest.h"
#include "engine/models/recurrent/recurrent_engines.h"
#include "engine/models/recurrent/recurrent_script.h"
#include "engine/samples/synthetic_samples.h"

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

absl::StatusOr<std::unique_ptr<Forecaster>> RecurrentModel::MakeForecaster(
    const EngineSettings& settings) {
  if (settings.backend == Backend::kTorch) return MakeTorchRecurrent(config_, settings);
  return MakeFusedRecurrent(config_, settings, SupportedKernels().front());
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
  return std::make_unique<WindowLoss>(config_.head, windows_.ForecastShape());
}

absl::StatusOr<std::string> RecurrentModel::Export(const Tensors& weights) const {
  return ToTorchScript(windows_, config_, weights);
}

}  // namespace muster
