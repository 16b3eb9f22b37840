#pragma once

#include <memory>
#include <string>

#include "engine/device/device.h"

namespace muster {

// Trains a small perceptron and a small LSTM on `device` and on the CPU, and compares their losses.
// If only the captured steps are wrong, it stops the device from capturing, and returns why. It
// fails if plain steps are wrong too.
absl::StatusOr<std::string> CheckDevice(const std::shared_ptr<Device>& device);

}  // namespace muster
