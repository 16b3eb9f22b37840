// What a program without cuda_device.cc has in its place.

#include <stdexcept>

#include "engine/device/cuda_device.h"

namespace muster {

int CountCudaDevices() { return 0; }

std::string WhyNoGpu() { return "This muster-worker was built without CUDA."; }

std::shared_ptr<Device> OpenCudaDevice(const std::string& /*name*/) {
  throw std::runtime_error(WhyNoGpu());
}

}  // namespace muster
