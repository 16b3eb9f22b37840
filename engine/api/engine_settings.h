#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/base/backend.h"
#include "engine/api/optimizer.h"

// The settings that an Engine is made with: its backend, device, precision and optimizer.
namespace muster {

class Device;

// Tells the user of something that does not stop the job.
using Notify = std::function<void(const std::string&)>;

// How an engine computes, whatever its model.
struct EngineSettings {
  Backend backend = Backend::kFused;
  Precision precision = Precision::kFloat32;
  OptimizerConfig optimizer;
  uint64_t seed = 0;
  int threads = 1;                  // An upper limit; fewer are used if more would not help.
  std::shared_ptr<Device> device;   // Null for the host's CPU.
  int64_t micro_batch = INT32_MAX;  // The most samples that go through the model at a time.
  // Whether frozen weights may differ from those in the model's file, and so are part of its state.
  bool keeps_frozen = false;
  Notify notify = [](const std::string& /*notice*/) {};
};

}  // namespace muster
