#pragma once

#include <memory>
#include <string>

#include "core/base/status.h"
#include "muster/v1/usage.pb.h"

namespace muster {

// Reads one GPU's utilization, memory, power and temperature through NVML. The library comes with
// NVIDIA's driver, so it is loaded at run time. Any thread may call it.
class GpuGauge {
 public:
  // Finds the GPU by the UUID that CUDA gives it, since NVML numbers the GPUs in another order.
  static absl::StatusOr<std::unique_ptr<GpuGauge>> Open(const std::string& uuid);

  // Sets those of the GPU's fields that the driver gives. It may take milliseconds.
  void Read(v1::DeviceStats& stats) const;

 private:
  GpuGauge() = default;

  // Calls a function of NVML's, and returns its code, which is 0 on success.
  template <typename... Arguments>
  int Call(const char* function, Arguments... arguments) const;

  void* library_ = nullptr;  // Stays loaded.
  void* device_ = nullptr;
};

}  // namespace muster
