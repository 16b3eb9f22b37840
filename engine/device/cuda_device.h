#pragma once

#include <memory>
#include <string>

#include "engine/device/device.h"

// A program has either cuda_device.cc or no_cuda.cc.
namespace muster {

// 0 without a driver.
int CountCudaDevices();

// A sentence for a user who expected one.
std::string WhyNoGpu();

// It throws as LibTorch does.
std::shared_ptr<Device> OpenCudaDevice(const std::string& name);

}  // namespace muster
