#pragma once

#include <cstdint>
#include <string>

#include "engine/api/engine_settings.h"

namespace muster {

// How the members of a group sum their gradients: a job's `train.exchange`.
struct ExchangeConfig {
  enum class Type : uint8_t { kExact, kBf16, kLowRank };

  Type type = Type::kExact;
  int rank = 4;
  int64_t exact_steps = 0;  // The job's first steps, which are not compressed.
  int threads = 1;
  Notify notify = [](const std::string& /*notice*/) {};
};

}  // namespace muster
