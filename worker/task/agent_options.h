#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "core/rpc/access.h"
#include "engine/api/samples.h"
#include "engine/device/device.h"

// A worker's settings, and the hooks through which tests and benchmarks change it.
namespace muster {

// Lets a test's own worker program inject a fault or a fake device. `decorate` and `at_test_point`
// may be null.
struct Hooks {
  SamplesDecorator decorate;
  std::function<void(std::string_view point)> at_test_point;  // Called by any thread.
  std::function<std::vector<std::string>()> list_devices = ListDevices;
  std::function<absl::StatusOr<std::shared_ptr<Device>>(const std::string&)> open_device =
      OpenDevice;
  bool measures = true;  // The benchmark turns it off, to find what measuring costs.
};

// The settings of one worker, most of them from its command line.
struct AgentOptions {
  Endpoint coordinator;
  std::string host;
  std::string device = "cpu";
  std::shared_ptr<Device> accelerator;  // Null for the CPU.
  bool graphs = true;                   // Whether the accelerator may capture steps.
  int threads = 1;
  std::string cache_dir;  // If empty, there is no cache.
  uint64_t cache_bytes = 10'000'000'000;
  uint64_t supervisor = 0;  // An id that all the processes of one supervisor share.
  std::string last_exit;    // How the previous process ended, or empty.
  Hooks hooks;
};

}  // namespace muster
