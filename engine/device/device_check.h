#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/api/model.h"
#include "engine/device/device.h"

namespace muster {

// A small model that has both backends.
struct DeviceCheckModel {
  std::string name;  // For messages, as in "an LSTM".
  std::shared_ptr<Model> model;
};

// Trains each of `models` on `device` and on the CPU, and compares their losses. If only the
// captured steps are wrong, it stops the device from capturing, and returns why. It fails if plain
// steps are wrong too.
absl::StatusOr<std::string> CheckDevice(const std::shared_ptr<Device>& device,
                                        std::span<const DeviceCheckModel> models);

}  // namespace muster
