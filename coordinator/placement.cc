#include "coordinator/placement.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/wording.h"

namespace muster {

std::vector<Placement> PlaceJobs(std::span<const Demand> queue, std::span<const Offer> workers) {
  std::vector<bool> free;
  for (const Offer& worker : workers) free.push_back(worker.idle);
  // Moves free workers that suit `demand` into `members`, until it has `count`.
  const auto take = [&](const Demand& demand, int count, std::vector<size_t>& members) {
    for (size_t w = 0; w < workers.size() && std::ssize(members) < count; ++w) {
      if (!free[w] || workers[w].threads < demand.threads) continue;
      free[w] = false;
      members.push_back(w);
    }
  };

  std::vector<Placement> placements(queue.size());
  for (size_t j = 0; j < queue.size(); ++j) {
    const Demand& demand = queue[j];
    Placement& placement = placements[j];
    const std::string need =
        absl::StrCat("it needs ", Count(demand.min_workers, "worker"),
                     demand.threads > 1 ? absl::StrCat(" with ", demand.threads, " threads") : "");
    const auto suitable = std::ranges::count_if(
        workers, [&](const Offer& worker) { return worker.threads >= demand.threads; });
    if (suitable < demand.min_workers) {
      placement.reason = absl::StrCat(need, ", and the cluster has ", suitable);
      continue;
    }
    take(demand, demand.min_workers, placement.members);
    if (std::ssize(placement.members) < demand.min_workers) {
      placement.reason = absl::StrCat(need, ", and other jobs hold ",
                                      suitable - std::ssize(placement.members), " of ", suitable);
      placement.members.clear();
    }
  }
  for (size_t j = 0; j < queue.size(); ++j) {
    if (!placements[j].members.empty()) take(queue[j], queue[j].max_workers, placements[j].members);
  }
  return placements;
}

}  // namespace muster
