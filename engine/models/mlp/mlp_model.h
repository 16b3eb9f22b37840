#pragma once

#include <memory>
#include <span>
#include <string>
#include <utility>

#include "engine/api/model.h"
#include "engine/device/device_check.h"
#include "engine/models/mlp/mlp_config.h"
#include "engine/tables/table_network.h"

namespace muster {

// The family of multilayer perceptrons, which includes linear models and `tabular`.
class MlpModel : public TableNetwork {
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
  Loss loss() const override { return config_.loss; }
  int64_t work_per_row() const override;
  std::string AddToOnnx(std::span<const NamedTensor> weights, const OnnxBatch& batch,
                        OnnxGraph& graph) const override;

 private:
  MlpConfig config_;
  Schema schema_;
};

}  // namespace muster
