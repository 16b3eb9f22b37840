#include "client/cluster/local_workers.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_join.h"
#include "core/base/device_names.h"

namespace muster {

absl::StatusOr<LocalWorkers> PlanLocalWorkers(const v1::ResourceSpec& resources, int cores,
                                              const std::vector<std::string>& accelerators) {
  const std::string& asked = resources.device();
  const v1::WorkerRange& range = resources.workers();
  const int least = std::max(range.min(), 1);
  const bool bounded = range.has_max() || !range.has_min();

  LocalWorkers plan;
  std::ranges::copy_if(accelerators, std::back_inserter(plan.devices),
                       [&](const auto& own) { return asked != kCpu && DeviceServes(own, asked); });
  int workers = static_cast<int>(plan.devices.size());
  if (workers < least) {
    if (IsAccelerator(asked)) {
      return Invalid("resources.device: the job needs ", least, " of ", asked,
                     ", and this machine has: cpu", accelerators.empty() ? "" : ", ",
                     absl::StrJoin(accelerators, ", "));
    }
    plan.devices.clear();
    // A range takes as many workers as there are cores for.
    workers = resources.has_workers() ? cores / std::max(1, resources.threads()) : 1;
  }
  if (resources.has_workers() && bounded) workers = std::min(workers, range.max());
  workers = std::max(workers, least);
  plan.devices.resize(workers, std::string(kCpu));
  plan.threads = resources.has_threads() ? resources.threads() : std::max(1, cores / workers);
  return plan;
}

}  // namespace muster
