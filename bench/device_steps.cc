// Times the steps of two models on a device: muster-device-steps DEVICE.
//
// The shapes are those of bench/peers/eager_steps.py, and the samples are random.

#include <iostream>

#include "engine/device/device.h"
#include "engine/models/mlp/mlp_model.h"
#include "engine/models/recurrent/recurrent_model.h"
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

absl::Status Time(const char* name, Model& model, const EngineSettings& settings, int64_t batch) {
  MUSTER_ASSIGN_OR_RETURN(const auto engine, model.MakeEngine(settings));
  const auto samples = model.MakeSyntheticSamples(kSamples);
  const StepPlan plan(
      {.samples = kSamples, .batch_size = batch, .epochs = 2, .steps_per_epoch = kSteps});
  LastEpoch last;
  SoloCollective alone;
  Trainer trainer({.plan = plan, .schedule = {.lr = 0.001}}, {*engine, *samples, last});
  MUSTER_RETURN_IF_ERROR(trainer.Fit(alone, {}).status());
  std::cout << R"({")" << name << R"(": )" << last.seconds / kSteps << "}\n";
  return absl::OkStatus();
}

absl::Status Run(const std::string& name) {
  MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, OpenDevice(name));
  EngineSettings settings{.backend = Backend::kTorch,
                          .device = device,
                          .notify = [](const std::string& notice) { std::cerr << notice << "\n"; }};
  MlpModel covertype({.inputs = {.numbers = 10, .one_hot_columns = 2, .one_hot_slots = 44},
                      .hidden = {256, 256},
                      .outputs = 7,
                      .loss = Loss::kCrossEntropy},
                     Schema());
  RecurrentModel deepar({.inputs = 48,
                         .hidden = 40,
                         .layers = 2,
                         .dropout = 0.1F,
                         .head = Head::kStudentT,
                         .training_steps = 36,
                         .lags = {1}},
                        WindowSpec());
  MUSTER_RETURN_IF_ERROR(Time("covertype", covertype, settings, 256));
  settings.optimizer.clip_norm = 10;
  return Time("deepar", deepar, settings, 64);
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? muster::Run(argv[1]) : muster::Invalid("usage: muster-device-steps DEVICE");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
