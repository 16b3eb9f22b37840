#include "worker/meters/gpu_gauge.h"

#include <dlfcn.h>

namespace muster {
namespace {

// NVML's own values and layouts.
constexpr int kFunctionNotFound = 13;
constexpr int kDieSensor = 0;

struct Utilization {
  unsigned gpu = 0;
  unsigned memory = 0;
};

struct Memory {
  uint64_t total = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

// The newer form, in which the driver's reserve does not count as used.
struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | 2U << 24;
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

}  // namespace

template <typename... Arguments>
int GpuGauge::Call(const char* function, Arguments... arguments) const {
  const auto found = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, function));
  return found == nullptr ? kFunctionNotFound : found(arguments...);
}

absl::StatusOr<std::unique_ptr<GpuGauge>> GpuGauge::Open(const std::string& uuid) {
  std::unique_ptr<GpuGauge> gauge(new GpuGauge);
  gauge->library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (gauge->library_ == nullptr) return absl::UnavailableError(dlerror());
  if (const int code = gauge->Call("nvmlInit_v2"); code != 0) {
    return absl::UnavailableError(absl::StrCat("NVML did not start (its error ", code, ")"));
  }
  for (const char* kind : {"GPU-", "MIG-"}) {
    const std::string name = kind + uuid;
    if (gauge->Call("nvmlDeviceGetHandleByUUID", name.c_str(), &gauge->device_) == 0) return gauge;
  }
  return absl::NotFoundError("NVML does not know the GPU " + uuid);
}

void GpuGauge::Read(v1::DeviceStats& stats) const {
  if (Utilization use; Call("nvmlDeviceGetUtilizationRates", device_, &use) == 0) {
    stats.set_gpu_percent(use.gpu);
  }
  const auto read_memory = [&](const char* function, auto memory) {
    if (Call(function, device_, &memory) != 0) return false;
    stats.set_gpu_memory_bytes(static_cast<int64_t>(memory.used));
    stats.set_gpu_total_memory_bytes(static_cast<int64_t>(memory.total));
    return true;
  };
  if (!read_memory("nvmlDeviceGetMemoryInfo_v2", MemoryV2())) {
    read_memory("nvmlDeviceGetMemoryInfo", Memory());
  }
  if (unsigned milliwatts = 0; Call("nvmlDeviceGetPowerUsage", device_, &milliwatts) == 0) {
    stats.set_gpu_power_watts(milliwatts / 1000.0);
  }
  if (unsigned degrees = 0; Call("nvmlDeviceGetTemperature", device_, kDieSensor, &degrees) == 0) {
    stats.set_gpu_temperature_celsius(degrees);
  }
}

}  // namespace muster
