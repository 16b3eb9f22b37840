#pragma once

#include <memory>
#include <string>

#include "engine/device/device.h"

// The CUDA implementation of Device. A program links either cuda_device.cc or the stubs in
// no_cuda.cc.
namespace muster {

// Returns 0 if there is no driver.
int CountCudaDevices();

// Returns a sentence for a user who expected a GPU and has none.
std::string WhyNoGpu();

// Opens a GPU by a name such as "cuda:0". It throws as LibTorch does.
std::shared_ptr<Device> OpenCudaDevice(const std::string& name);

}  // namespace muster
