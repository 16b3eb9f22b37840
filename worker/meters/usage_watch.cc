#include "worker/meters/usage_watch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/logging.h"
#include "core/base/memory.h"
#include "core/rpc/device_metrics.h"
#include "worker/meters/ticker.h"

namespace muster {

void BusyTime::Describe(v1::DeviceStats& stats) const {
  // The kernel books other threads' time at its ticks, which can overstate a very short stretch.
  const double cores = std::min<double>(cpu_seconds / seconds, UsableCores());
  stats.set_seconds(seconds);
  stats.set_cpu_percent(std::round(1000 * cores) / 10);
}

BusyTime BusyClock::Lap() {
  const double before = std::exchange(cpu_seconds_, CpuSeconds());
  return {wall_.Lap(), cpu_seconds_ - before};
}

UsageWatch::UsageWatch(const Device* accelerator) {
  if (const std::string uuid = accelerator == nullptr ? "" : accelerator->uuid(); !uuid.empty()) {
    absl::StatusOr<std::unique_ptr<GpuGauge>> gauge = GpuGauge::Open(uuid);
    if (gauge.ok()) {
      gpu_ = *std::move(gauge);
    } else {
      Log().Warning(absl::StrCat("there will be no GPU stats: ", gauge.status().message()));
    }
  }
  latest_ = ReadGauges(/*with_gpu=*/true);
  constexpr std::chrono::seconds kInterval(1);
  ticker_ = StartTicker(kInterval, [this, kInterval, clock = BusyClock()]() mutable {
    v1::DeviceStats stats = ReadGauges(/*with_gpu=*/true);
    clock.Lap().Describe(stats);
    const std::scoped_lock lock(mutex_);
    latest_ = std::move(stats);
    return kInterval;
  });
}

v1::DeviceStats UsageWatch::ReadGauges(bool with_gpu) const {
  v1::DeviceStats stats;
  stats.set_memory_bytes(ResidentBytes());
  if (with_gpu && gpu_ != nullptr) gpu_->Read(stats);
  return stats;
}

v1::DeviceStats UsageWatch::latest() const {
  const std::scoped_lock lock(mutex_);
  return latest_;
}

std::vector<Metric> UsageWatch::CollectMetrics() const {
  DeviceMetrics metrics("muster_worker_");
  metrics.Add({}, latest());
  return metrics.Take();
}

}  // namespace muster
