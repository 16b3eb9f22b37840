#include "engine/device/device_check.h"

#include <cmath>
#include <vector>

#include "engine/models/mlp/fused_mlp.h"
#include "engine/samples/synthetic_samples.h"
#include "engine/forecast/forecaster.h"
#include "engine/models/mlp/torch_mlp.h"
#include "engine/train/trainer.h"

namespace muster {
namespace {

constexpr double kTolerance = 2e-3;
constexpr int64_t kSamples = 40;  // So that a pass ends in a short batch.

struct Losses : FitObserver {
  std::vector<double> values;

  void OnEpoch(const EpochRecord& record) override { values.push_back(record.train_loss()); }
};

// The rate and the dropout change as it goes, so a graph that has frozen either shows.
template <typename Model, typename Made>
absl::StatusOr<std::vector<double>> Train(const Model& model, const Made& engine) {
  MUSTER_RETURN_IF_ERROR(engine.status());
  const FitConfig config{
      .plan = StepPlan({.samples = kSamples, .batch_size = 16, .epochs = 4}),
      .schedule = {.type = ScheduleConfig::Type::kCosine, .lr = 0.03, .per_step = true}};
  const auto samples = MakeUpSamples(model, kSamples);
  Losses losses;
  SoloCollective alone;
  MUSTER_RETURN_IF_ERROR(Trainer(config, {**engine, *samples, losses}).Fit(alone, {}).status());
  return losses.values;
}

template <typename Model, typename MakeFused, typename MakeTorch>
absl::Status Compare(std::string_view what, const Model& model,
                     const std::shared_ptr<Device>& device, MakeFused fused, MakeTorch torch) {
  EngineConfigOf<Model> config{.model = model, .optimizer = {.clip_norm = 1}};
  MUSTER_ASSIGN_OR_RETURN(const auto want, Train(model, fused(config, SupportedKernels().front())));
  config.device = device;
  MUSTER_ASSIGN_OR_RETURN(const auto got, Train(model, torch(config)));
  for (size_t epoch = 0; epoch < want.size(); ++epoch) {
    if (std::abs(got[epoch] - want[epoch]) <= kTolerance * std::abs(want[epoch])) continue;
    return absl::InternalError(absl::StrCat(what, " has the loss ", got[epoch], " in epoch ",
                                            epoch + 1, ", and on the CPU ", want[epoch]));
  }
  return absl::OkStatus();
}

absl::Status CompareBoth(const std::shared_ptr<Device>& device) {
  const MlpConfig perceptron{.inputs = {.numbers = 5,
                                          .one_hot_columns = 1,
                                          .one_hot_slots = 3,
                                          .embedded_columns = 1,
                                          .embedded_slots = 6},
                               .hidden = {16},
                               .outputs = 3,
                               .activation = Activation::kTanh,
                               .dropout = 0.2F,
                               .loss = Loss::kCrossEntropy};
  const RecurrentConfig lstm{.inputs = 3,
                            .hidden = 8,
                            .layers = 2,
                            .dropout = 0.2F,
                            .head = Head::kStudentT,
                            .training_steps = 5,
                            .lags = {1}};
  MUSTER_RETURN_IF_ERROR(
      Compare("a perceptron", perceptron, device, MakeFusedEngine, MakeTorchEngine));
  return Compare("an LSTM", lstm, device, MakeFusedForecaster, MakeTorchForecaster);
}

}  // namespace

absl::StatusOr<std::string> CheckDevice(const std::shared_ptr<Device>& device) {
  const absl::Status captured = CompareBoth(device);
  if (captured.ok()) return "";
  device->StopCapturing();
  MUSTER_RETURN_IF_ERROR(At("it does not compute as the CPU does", CompareBoth(device)));
  return absl::StrCat("it makes plain, slower steps, because with graphs ", captured.message());
}

}  // namespace muster
