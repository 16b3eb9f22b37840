// Times the steps of two models on a device: muster-device-steps DEVICE.
//
// The shapes are those of bench/peers/eager_steps.py, and the samples are random.

#include <iostream>

#include "engine/device/device.h"
#include "engine/samples/synthetic_samples.h"
#include "engine/forecast/forecaster.h"
#include "engine/models/mlp/torch_mlp.h"
#include "engine/train/trainer.h"

namespace muster {
namespace {

constexpr int64_t kSamples = 8192;
constexpr int64_t kSteps = 300;

// The first epoch warms up, and the second is timed.
struct LastEpoch : FitObserver {
  double seconds = 0;

  void OnEpoch(const EpochRecord& record) override { seconds = record.sums.seconds; }
};

template <typename Model, typename Make>
absl::Status Time(const char* name, const EngineConfigOf<Model>& config, int64_t batch, Make make) {
  MUSTER_ASSIGN_OR_RETURN(const auto engine, make(config));
  const auto samples = MakeUpSamples(config.model, kSamples);
  const StepPlan plan(
      {.samples = kSamples, .batch_size = batch, .epochs = 2, .steps_per_epoch = kSteps});
  LastEpoch last;
  SoloCollective alone;
  Trainer trainer({.plan = plan, .schedule = {.lr = 0.001}}, {*engine, *samples, last});
  MUSTER_RETURN_IF_ERROR(trainer.Fit(alone, {}).status());
  std::cout << name << " " << last.seconds / kSteps << "\n";
  return absl::OkStatus();
}

absl::Status Run(const std::string& name) {
  MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenDevice(name));
  const Notify notify = [](const std::string& notice) { std::cerr << notice << "\n"; };
  const MlpConfig covertype{.inputs = {.numbers = 10, .one_hot_columns = 2, .one_hot_slots = 44},
                              .hidden = {256, 256},
                              .outputs = 7,
                              .loss = Loss::kCrossEntropy};
  const RecurrentConfig deepar{.inputs = 48,
                              .hidden = 40,
                              .layers = 2,
                              .dropout = 0.1F,
                              .head = Head::kStudentT,
                              .training_steps = 36,
                              .lags = {1}};
  MUSTER_RETURN_IF_ERROR(Time("covertype",
                              EngineConfig{.model = covertype, .device = device, .notify = notify},
                              256, MakeTorchEngine));
  return Time(
      "deepar",
      ForecasterConfig{
          .model = deepar, .optimizer = {.clip_norm = 10}, .device = device, .notify = notify},
      64, MakeTorchForecaster);
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? muster::Run(argv[1]) : muster::Invalid("usage: muster-device-steps DEVICE");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
