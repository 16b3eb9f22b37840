#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "worker/engine/batch.h"

namespace muster {

// Where a test's own program can put a fault. Either may be null.
struct Hooks {
  SamplesDecorator decorate;
  std::function<void(std::string_view point)> probe;  // Called by any thread.
};

struct AgentOptions {
  std::string coordinator;
  std::string host;
  std::string device = "cpu";
  int threads = 1;
  std::string cache_dir;  // No cache, if empty.
  uint64_t cache_bytes = 10'000'000'000;
  // As in RegisterRequest.
  uint64_t supervisor = 0;
  std::string last_exit;
  Hooks hooks;
};

}  // namespace muster
