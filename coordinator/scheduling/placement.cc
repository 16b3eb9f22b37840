#include "coordinator/scheduling/placement.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/base/device_names.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// The working state of one call of PlaceJobs.
class Placer {
 public:
  Placer(std::span<const Demand> jobs, std::span<const Offer> workers)
      : jobs_(jobs), workers_(workers), placements_(jobs.size()) {
    std::vector<bool> held(workers.size());
    for (size_t j = 0; j < jobs.size(); ++j) {
      placements_[j].members = jobs[j].held;
      for (const size_t w : jobs[j].held) held[w] = true;
    }
    for (size_t w = 0; w < workers.size(); ++w) {
      if (!held[w]) idle_.push_back(w);
    }
    // The newest workers of the newest jobs are the first to be taken away.
    for (size_t j = jobs.size(); j-- > 0;) {
      for (const size_t w :
           jobs[j].held | std::views::drop(jobs[j].min_workers) | std::views::reverse) {
        spare_.push_back(w);
      }
    }
  }

  std::vector<Placement> Place() && {
    for (size_t j = 0; j < jobs_.size(); ++j) {
      if (jobs_[j].held.empty()) Start(jobs_[j], placements_[j]);
    }
    for (size_t j = 0; j < jobs_.size(); ++j) {
      std::vector<size_t>& members = placements_[j].members;
      if (!members.empty()) Take(jobs_[j], jobs_[j].max_workers, idle_, members);
    }
    return std::move(placements_);
  }

 private:
  // Moves eligible workers from `pool` into `members`, until `members` has `count`. A job on the
  // CPU prefers workers that have no accelerator.
  void Take(const Demand& job, int count, std::vector<size_t>& pool,
            std::vector<size_t>& members) const {
    for (const bool accelerated : {job.device != kCpu, job.device == kCpu}) {
      for (auto w = pool.begin(); w != pool.end() && std::ssize(members) < count;) {
        if (IsAccelerator(workers_[*w].device) == accelerated && IsEligible(job, workers_, *w)) {
          members.push_back(*w);
          w = pool.erase(w);
        } else {
          ++w;
        }
      }
    }
  }

  void Start(const Demand& job, Placement& placement) {
    const auto need = [&job](const auto&... rest) {
      return absl::StrCat("it needs ", Count(job.min_workers, "worker"),
                          job.threads > 1 ? absl::StrCat(" with ", job.threads, " threads") : "",
                          IsAccelerator(job.device) ? " on " + job.device : "", rest...);
    };
    int64_t suitable = 0;
    for (size_t w = 0; w < workers_.size(); ++w) suitable += IsEligible(job, workers_, w) ? 1 : 0;
    if (suitable < job.min_workers) {
      placement.reason = need(", and the cluster has ", suitable,
                              job.quarantined.empty() ? "" : " that can reach each other");
      return;
    }
    std::vector<size_t> members;
    Take(job, job.min_workers, idle_, members);
    const std::vector<size_t> idle = members;
    Take(job, job.min_workers, spare_, members);
    if (std::ssize(members) < job.min_workers) {  // Spare workers keep their jobs.
      placement.reason =
          need(", and other jobs hold ", suitable - std::ssize(idle), " of ", suitable);
      return;
    }
    for (const size_t w : std::span(members).subspan(idle.size())) {
      for (Placement& other : placements_) std::erase(other.members, w);
    }
    placement.members = std::move(members);
  }

  std::span<const Demand> jobs_;
  std::span<const Offer> workers_;
  std::vector<Placement> placements_;
  std::vector<size_t> idle_;
  std::vector<size_t> spare_;  // The workers that running jobs hold above their minimums.
};

}  // namespace

bool IsEligible(const Demand& job, std::span<const Offer> workers, size_t index) {
  const Offer& worker = workers[index];
  return worker.usable && worker.threads >= job.threads &&
         DeviceServes(worker.device, job.device) && std::ranges::count(job.quarantined, index) == 0;
}

std::vector<Placement> PlaceJobs(std::span<const Demand> jobs, std::span<const Offer> workers) {
  return Placer(jobs, workers).Place();
}

}  // namespace muster
