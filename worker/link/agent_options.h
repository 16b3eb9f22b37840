#pragma once

#include <cstdint>
#include <string>

#include "worker/engine/batch.h"

namespace muster {

struct AgentOptions {
  std::string coordinator;
  std::string host;
  std::string device = "cpu";
  int threads = 1;
  std::string cache_dir;  // No cache, if empty.
  uint64_t cache_bytes = 10'000'000'000;
  SamplesDecorator decorate;  // May be null.
};

}  // namespace muster
