#pragma once

#include <string>
#include <vector>

#include "core/base/status.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// The worker processes that a private cluster is to start.
struct LocalWorkers {
  std::vector<std::string> devices;  // The device of each worker.
  int threads = 1;
};

// Shares `cores`, and the `accelerators` that the job can use, among the workers that a valid
// `resources` asks for.
absl::StatusOr<LocalWorkers> PlanLocalWorkers(const v1::ResourceSpec& resources, int cores,
                                              const std::vector<std::string>& accelerators);

}  // namespace muster
