#include "coordinator/scheduling/auto_placement.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/device_names.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// An all-reduce takes at least about half this long, so a shorter step cannot gain from more
// workers.
constexpr double kShortestSplitSeconds = 0.0005;
// A job with less time left than this would end before more workers had repaid the cost of joining.
constexpr double kShortestJobSeconds = 0.3;
constexpr double kShortestGpuJobSeconds = 30;  // NCCL takes seconds to connect.
// A larger group must be faster by this factor to be worth its workers.
constexpr double kLeastGain = 1.1;
constexpr double kMuchSlower = 1.5;

}  // namespace

void AddTiming(const v1::Timing& timing, v1::Placed& placed) {
  for (v1::Timing& old : *placed.mutable_timings()) {
    if (old.device() != timing.device() || old.workers() != timing.workers()) continue;
    old = timing;
    return;
  }
  *placed.add_timings() = timing;
}

const v1::Timing* FindTiming(const v1::Placed& placed, const std::string& device, int workers) {
  const auto found = std::ranges::find_if(placed.timings(), [&](const v1::Timing& timing) {
    return timing.device() == device && timing.workers() == workers;
  });
  return found == placed.timings().end() ? nullptr : &*found;
}

WorkerChoice ChooseWorkers(const v1::Placed& placed, int available, int64_t steps_left) {
  const v1::Timing* best = FindTiming(placed, placed.device(), 1);
  if (best == nullptr) return {};
  if (placed.couples_rows()) {
    return {1, "a sample's output depends on the others of its batch, so batches stay whole"};
  }
  int most = 1;
  for (int workers = 2; workers <= available; ++workers) {
    const v1::Timing* timing = FindTiming(placed, placed.device(), workers);
    if (timing == nullptr) continue;
    most = workers;
    if (timing->step_seconds() * kLeastGain < best->step_seconds()) best = timing;
  }
  const int workers = best->workers();
  if (workers < most) return {workers, "more workers are not faster by a tenth"};
  if (workers >= available) return {workers, "it is the fastest, and no more are free"};
  if (best->step_seconds() < kShortestSplitSeconds) {
    return {workers, "a step is too short to gain from more workers"};
  }
  if (best->step_seconds() * static_cast<double>(steps_left) <
      (IsAccelerator(placed.device()) ? kShortestGpuJobSeconds : kShortestJobSeconds)) {
    return {workers, "too little of the job is left to gain from more workers"};
  }
  return {std::min(2 * workers, available)};
}

std::optional<std::string> ChooseDevice(const std::string& asked, const std::string& accelerator,
                                        v1::Placed& placed) {
  const v1::Timing* host = FindTiming(placed, std::string(kCpu), 1);
  const v1::Timing* device = FindTiming(placed, accelerator, 1);
  const bool pays =
      device != nullptr && (host == nullptr || device->step_seconds() < host->step_seconds());
  if (asked.empty()) {
    placed.set_device(pays ? accelerator : kCpu);
    placed.set_reason(host != nullptr && device != nullptr ? "it is the faster device"
                                                           : "no other device was timed");
    return std::nullopt;
  }
  placed.set_device(asked);
  placed.set_reason("the job asks for this device");
  if (host == nullptr || device == nullptr ||
      device->step_seconds() < kMuchSlower * host->step_seconds()) {
    return std::nullopt;
  }
  return absl::StrCat("a step takes ", BriefTime(device->step_seconds()), " on ", asked,
                      ", and only ", BriefTime(host->step_seconds()),
                      " on the cpu. Set resources.device to auto or cpu.");
}

std::optional<std::string> WarnIfGroupIsSlow(const v1::Timing& timing, double waited) {
  const double alone = (timing.step_seconds() - waited) * timing.workers();
  if (timing.workers() < 2 || timing.step_seconds() < kMuchSlower * alone) return std::nullopt;
  // The waits at an epoch's end may add up to more than its last step.
  const std::string estimate = alone > 0 ? "; one worker would need about " + BriefTime(alone) : "";
  return absl::StrCat("a step takes ", BriefTime(timing.step_seconds()), " on ", timing.workers(),
                      " workers, most of it to exchange gradients", estimate,
                      ". Set resources.workers to auto or 1.");
}

}  // namespace muster
