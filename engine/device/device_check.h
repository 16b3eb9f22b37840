#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/api/model.h"
#include "engine/device/device.h"

// A device's self-test: a short training run whose losses must match the CPU's.
namespace muster {

// A small model that runs on the fused and the torch backend alike.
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
