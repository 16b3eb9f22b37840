#include "engine/models/direct/direct_model.h"

#include "engine/forecast/window_loss.h"
#include "engine/models/direct/direct_engines.h"
#include "engine/models/direct/direct_forecasts.h"
#include "engine/models/direct/direct_samples.h"
#include "engine/samples/synthetic_samples.h"
#include "engine/torch/kernel_choice.h"

namespace muster {

DeviceCheckModel DirectModel::ForDeviceCheck() {
  const DirectConfig config{
      .inputs = 6, .step_inputs = 2, .profiles = 1, .horizon = 3, .hidden = 8, .dropout = 0.2F};
  return {"a direct forecaster", std::make_shared<DirectModel>(config, WindowSpec())};
}

absl::StatusOr<std::unique_ptr<Engine>> DirectModel::MakeEngine(const EngineSettings& settings) {
  if (settings.backend == Backend::kTorch) return MakeTorchDirect(config_, settings);
  EngineSettings own = settings;
  return MakeFusedDirect(config_, own, ChooseKernels(own));
}

std::unique_ptr<Samples> DirectModel::MakeSamples(const Windows& windows, WindowUse use) const {
  return std::make_unique<DirectSamples>(windows, use);
}

std::unique_ptr<Forecasts> DirectModel::MakeForecasts(const Windows& windows,
                                                      Engine& engine) const {
  return std::make_unique<DirectForecasts>(windows, engine);
}

std::unique_ptr<Samples> DirectModel::MakeSyntheticSamples(int64_t count) const {
  const int horizon = config_.horizon;
  auto samples = std::make_unique<SyntheticSamples>(count, static_cast<float>(horizon));
  samples->Add<float>(kInputsArray, config_.inputs, -2, 2);
  samples->Add<float>(kStepsArray, horizon * config_.step_inputs, -2, 2);
  samples->Add<float>(kTargetArray, horizon, -1, 3);
  samples->Add<float>(kObservedArray, horizon, 1, 1);
  samples->AddCategories(
      {.embedded_columns = config_.embedded_columns, .embedded_slots = config_.embedded_slots});
  return samples;
}

std::unique_ptr<Validator> DirectModel::MakeValidator() const {
  const auto loss = [](std::span<const float> knots, float target, float /*level*/) {
    float sum = 0;
    for (int knot = 0; knot < kKnots; ++knot)
      sum += QuantileLoss(target - knots[knot], static_cast<float>(kKnotLevels[knot]));
    return 2 * sum / kKnots;
  };
  return std::make_unique<WindowLoss>(config_.horizon, loss);
}

}  // namespace muster
