#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/rpc/access.h"
#include "engine/api/samples.h"
#include "engine/device/device.h"

namespace muster {

// Where a test's own program can put a fault, or a device. The first two may be null.
struct Hooks {
  SamplesDecorator decorate;
  std::function<void(std::string_view point)> at_test_point;  // Called by any thread.
  std::function<std::vector<std::string>()> list_devices = ListDevices;
  std::function<absl::StatusOr<std::shared_ptr<Device>>(const std::string&)> open_device =
      OpenDevice;
  bool measures = true;  // The benchmark turns it off, to find what measuring costs.
};

struct AgentOptions {
  Endpoint coordinator;
  std::string host;
  std::string device = "cpu";
  std::shared_ptr<Device> accelerator;  // Null for the CPU.
  int threads = 1;
  std::string cache_dir;  // No cache, if empty.
  uint64_t cache_bytes = 10'000'000'000;
  // As in RegisterRequest.
  uint64_t supervisor = 0;
  std::string last_exit;
  Hooks hooks;
};

}  // namespace muster
