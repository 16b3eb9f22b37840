// Stands in for NVIDIA's libnvidia-ml.so.1. It knows the GPUs that muster-faulty-worker pretends to
// have. GPU N draws 100.5 + N watts, and is as busy as MUSTER_GPU_PERCENT says. GPU 1 has no sensor
// for its temperature, and only the older call for its memory.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

enum Code : uint8_t { kSuccess = 0, kUninitialized = 1, kNotSupported = 3, kNotFound = 6 };

bool started = false;
constexpr std::array<unsigned, 2> kGpus = {0, 1};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names.
extern "C" {

int nvmlInit_v2() {
  started = true;
  return kSuccess;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, const unsigned** gpu) {
  if (!started) return kUninitialized;
  const std::string_view name = uuid;
  if (name != "GPU-cuda:0" && name != "GPU-cuda:1") return kNotFound;
  *gpu = &kGpus.at(name.back() - '0');
  return kSuccess;
}

int nvmlDeviceGetUtilizationRates(const unsigned* /*gpu*/, std::array<unsigned, 2>* rates) {
  const char* percent = std::getenv("MUSTER_GPU_PERCENT");
  *rates = {percent == nullptr ? 87U : static_cast<unsigned>(std::strtoul(percent, nullptr, 10)),
            5};
  return kSuccess;
}

// This call counts the memory that the driver reserves as used.
int nvmlDeviceGetMemoryInfo(const unsigned* gpu, std::array<uint64_t, 3>* total_free_used) {
  const uint64_t used = *gpu == 0 ? 6'500'000'000 : 6'000'000'000;
  *total_free_used = {80'000'000'000, 80'000'000'000 - used, used};
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo_v2(const unsigned* gpu,
                               std::array<uint64_t, 5>* version_total_reserved_free_used) {
  const auto version = static_cast<uint32_t>(version_total_reserved_free_used->front());
  if (*gpu == 1 || version != 0x02000028) return kNotSupported;
  *version_total_reserved_free_used = {version, 80'000'000'000, 500'000'000, 73'500'000'000,
                                       6'000'000'000};
  return kSuccess;
}

int nvmlDeviceGetPowerUsage(const unsigned* gpu, unsigned* milliwatts) {
  *milliwatts = 100'500 + 1000 * *gpu;
  return kSuccess;
}

int nvmlDeviceGetTemperature(const unsigned* gpu, int sensor, unsigned* degrees) {
  if (*gpu == 1 || sensor != 0) return kNotSupported;
  *degrees = 61;
  return kSuccess;
}
}
// NOLINTEND(readability-identifier-naming)
