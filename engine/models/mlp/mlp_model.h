#pragma once

#include <memory>
#include <string>
#include <utility>

#include "engine/api/model.h"
#include "engine/device/device_check.h"
#include "engine/models/mlp/mlp_config.h"

namespace muster {

// The family of multilayer perceptrons, which includes linear models.
class MlpModel : public TableModel {
 public:
  // `config` must have the inputs and outputs of `schema`, unless the model is only trained on
  // synthetic samples.
  MlpModel(MlpConfig config, Schema schema)
      : config_(std::move(config)), schema_(std::move(schema)) {}

  // Returns a small perceptron that has every kind of input.
  static DeviceCheckModel ForDeviceCheck();

  const Schema& schema() const override { return schema_; }
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const EngineSettings& settings) override;
  std::unique_ptr<Samples> MakeSyntheticSamples(int64_t count) const override;
  std::unique_ptr<Validator> MakeValidator() const override;
  absl::StatusOr<std::string> Export(const Tensors& weights) const override;

 private:
  MlpConfig config_;
  Schema schema_;
};

}  // namespace muster
