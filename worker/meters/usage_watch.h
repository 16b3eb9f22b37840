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

// Monitors a worker's use of the CPU, memory and GPU.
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

  // Sets the seconds and the CPU percentage of `stats`.
  void Describe(v1::DeviceStats& stats) const;
};

// A stopwatch for wall time and the process's CPU time together. One thread at a time may call it.
class BusyClock {
 public:
  // The time since the last lap, or since construction.
  BusyTime Lap();

 private:
  Stopwatch wall_;
  double cpu_seconds_ = CpuSeconds();
};

// Samples how a worker uses its machine, with or without a job, once a second on a thread that it
// owns. Any thread may call it.
class UsageWatch {
 public:
  // `accelerator` may be null.
  explicit UsageWatch(const Device* accelerator);

  // Reads the resident memory and, if `with_gpu`, the GPU's stats, as they are now.
  v1::DeviceStats ReadGauges(bool with_gpu) const;

  // The latest sample, which covers the last second or so. Neither this nor CollectMetrics waits
  // for the GPU's driver.
  v1::DeviceStats latest() const;
  std::vector<Metric> CollectMetrics() const;

 private:
  std::unique_ptr<GpuGauge> gpu_;
  mutable std::mutex mutex_;
  v1::DeviceStats latest_;
  std::jthread ticker_;
};

}  // namespace muster
