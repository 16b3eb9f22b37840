#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/base/process.h"
#include "core/base/stopwatch.h"
#include "core/rpc/metrics_endpoint.h"
#include "engine/device/device.h"
#include "worker/meters/gpu_gauge.h"

namespace muster {

// Wall time, and the CPU time that the process used in it.
struct BusyTime {
  double seconds = 0;
  double cpu_seconds = 0;

  BusyTime& operator+=(const BusyTime& more) {
    seconds += more.seconds;
    cpu_seconds += more.cpu_seconds;
    return *this;
  }

  void Describe(v1::DeviceStats& stats) const;
};

class BusyClock {
 public:
  // Since the last lap, or since construction.
  BusyTime Lap();

 private:
  Stopwatch wall_;
  double cpu_seconds_ = CpuSeconds();
};

// How a worker uses its machine, with or without a job. Any thread may call it.
class UsageWatch {
 public:
  // `accelerator` may be null.
  explicit UsageWatch(const Device* accelerator);

  // The memory and, if asked, the GPU, as they are now.
  v1::DeviceStats ReadLevels(bool with_gpu) const;

  // Of the last second or so. These two never wait for the GPU's driver.
  v1::DeviceStats latest() const;
  std::vector<Metric> CollectMetrics() const;

 private:
  std::unique_ptr<GpuGauge> gpu_;
  mutable std::mutex mutex_;
  v1::DeviceStats latest_;
  std::jthread ticker_;
};

}  // namespace muster
