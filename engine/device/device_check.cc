#include "engine/device/device_check.h"

#include <cmath>
#include <vector>

#include "engine/train/trainer.h"

namespace muster {
namespace {

constexpr double kTolerance = 2e-3;
constexpr int64_t kSamples = 40;  // So that a pass ends in a short batch.

struct Losses : FitObserver {
  std::vector<double> values;

  void OnEpoch(const EpochRecord& record) override { values.push_back(record.train_loss()); }
};

// Returns each epoch's loss. The learning rate and the dropout masks change during the run, so a
// captured graph that has frozen either gives wrong losses.
absl::StatusOr<std::vector<double>> TrainBriefly(Model& model, const EngineSettings& settings) {
  MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, model.MakeEngine(settings));
  const FitConfig config{
      .plan = StepPlan({.samples = kSamples, .batch_size = 16, .epochs = 4}),
      .schedule = {.type = ScheduleConfig::Type::kCosine, .lr = 0.03, .per_step = true}};
  const auto samples = model.MakeSyntheticSamples(kSamples);
  Losses losses;
  SoloCollective alone;
  MUSTER_RETURN_IF_ERROR(Trainer(config, {*engine, *samples, losses}).Fit(alone, {}).status());
  return losses.values;
}

absl::Status CompareWithCpu(const DeviceCheckModel& checked,
                            const std::shared_ptr<Device>& device) {
  EngineSettings settings{.backend = Backend::kFused, .optimizer = {.clip_norm = 1}};
  MUSTER_ASSIGN_OR_RETURN(const auto want, TrainBriefly(*checked.model, settings));
  settings.backend = Backend::kTorch;
  settings.device = device;
  MUSTER_ASSIGN_OR_RETURN(const auto got, TrainBriefly(*checked.model, settings));
  for (size_t epoch = 0; epoch < want.size(); ++epoch) {
    if (std::abs(got[epoch] - want[epoch]) <= kTolerance * std::abs(want[epoch])) continue;
    return absl::FailedPreconditionError(absl::StrCat(checked.name, " has the loss ", got[epoch],
                                                      " in epoch ", epoch + 1, ", and on the CPU ",
                                                      want[epoch]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> CheckDevice(const std::shared_ptr<Device>& device,
                                        std::span<const DeviceCheckModel> models) {
  const auto compare_all = [&] {
    for (const DeviceCheckModel& model : models) {
      MUSTER_RETURN_IF_ERROR(CompareWithCpu(model, device));
    }
    return absl::OkStatus();
  };
  const absl::Status captured = compare_all();
  if (captured.ok()) return "";
  device->StopCapturing();
  const absl::Status plain = compare_all();
  if (absl::IsFailedPrecondition(plain)) return At("it does not compute as the CPU does", plain);
  MUSTER_RETURN_IF_ERROR(plain);
  return absl::StrCat("it makes plain, slower steps, because with graphs ", captured.message());
}

}  // namespace muster
