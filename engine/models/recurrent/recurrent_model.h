#pragma once

#include <memory>
#include <string>
#include <utility>

#include "engine/device/device_check.h"
#include "engine/forecast/forecast_model.h"
#include "engine/models/recurrent/recurrent_config.h"

namespace muster {

// The family of recurrent forecasters: an RNN that gives a point, and DeepAR, which gives a
// distribution.
class RecurrentModel : public ForecastModel {
 public:
  // `config` must come from RecurrentConfigFor(windows), unless the model is only trained on
  // synthetic samples.
  RecurrentModel(RecurrentConfig config, WindowSpec windows)
      : config_(std::move(config)), windows_(std::move(windows)) {}

  // Returns a small LSTM with two layers.
  static DeviceCheckModel ForDeviceCheck();

  const WindowSpec& windows() const override { return windows_; }
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Samples> MakeSamples(const Windows& windows, WindowUse use) const override;
  std::unique_ptr<Forecasts> MakeForecasts(const Windows& windows, Engine& engine) const override;
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const override;
  std::unique_ptr<Validator> MakeValidator() const override;
  absl::StatusOr<std::string> Export(const Tensors& weights) const override;

 private:
  RecurrentConfig config_;
  WindowSpec windows_;
};

}  // namespace muster
