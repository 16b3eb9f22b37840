#pragma once

#include <memory>
#include <string>
#include <utility>

#include "engine/device/device_check.h"
#include "engine/forecast/forecast_model.h"
#include "engine/models/direct/direct_config.h"

namespace muster {

// The multi-horizon quantile forecaster, `direct`.
class DirectModel : public ForecastModel {
 public:
  // `config` must come from DirectConfigFor(windows), unless the model is only trained on synthetic
  // samples.
  DirectModel(const DirectConfig& config, WindowSpec windows)
      : config_(config), windows_(std::move(windows)) {}

  static DeviceCheckModel ForDeviceCheck();

  const WindowSpec& windows() const override { return windows_; }
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Samples> MakeSamples(const Windows& windows, WindowUse use) const override;
  std::unique_ptr<Forecasts> MakeForecasts(const Windows& windows, Engine& engine) const override;
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const override;
  std::unique_ptr<Validator> MakeValidator() const override;
  absl::StatusOr<std::string> Export(const Tensors& /*weights*/) const override { return ""; }

 private:
  DirectConfig config_;
  WindowSpec windows_;
};

}  // namespace muster
