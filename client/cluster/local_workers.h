#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// The workers of a private cluster.
struct LocalWorkers {
  std::vector<std::string> devices;  // One for each.
  int threads = 1;
};

// Shares `cores`, and the `accelerators` that the job can use, among the workers that a valid
// `resources` asks for.
absl::StatusOr<LocalWorkers> PlanLocalWorkers(const v1::ResourceSpec& resources, int cores,
                                              const std::vector<std::string>& accelerators);

}  // namespace muster
