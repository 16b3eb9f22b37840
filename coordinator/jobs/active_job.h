#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "coordinator/storage/dataset_store.h"
#include "core/base/device_names.h"
#include "muster/v1/stored.pb.h"

namespace muster {

int CountMembers(const auto& seats) {
  return static_cast<int>(std::ranges::count_if(seats, &v1::StoredSeat::member));
}

// A job that is queued or running.
struct ActiveJob {
  // What the present generation's members have said.
  struct Generation {
    std::map<uint64_t, v1::MemberResult> results;  // By seat.
    std::map<std::string, std::string> keys;       // The rendezvous store.
    std::map<uint64_t, bool> saved;                // By seat: the answers to an order to save.
    uint64_t saver = 0;                            // The seat that has that order.
    absl::Duration unsaved;                        // For how long it has not begun to.
    absl::Duration stuck;                          // For how long it has seemed so.
    std::string doomed;                            // Why it must be replaced, if it must.
  };

  // What has gone wrong with its workers.
  struct FailureHistory {
    std::map<uint64_t, std::string> losses;  // By token, until the seat is given up.
    absl::Duration silence;                  // The longest of theirs.
    std::set<uint64_t> supervisors;          // Of the workers lost without progress.
    std::string crash;                       // How the last of their processes ended.
    int stuck = 0;                           // Generations running that ended stuck.
    int64_t stuck_step = 0;
    std::map<uint64_t, absl::Duration> quarantined;  // By token, and for how much longer.
    absl::Duration quarantine_time;
    std::vector<std::string> warnings;  // The last few that were given.
  };

  v1::StoredJob stored;
  std::shared_ptr<const v1::JobPlan> plan;
  std::vector<DatasetStore::Pin> pins;
  // None of the rest is stored.
  int64_t step = 0;  // From heartbeats.
  Generation generation;
  FailureHistory failures;

  const v1::Job& job() const { return stored.job(); }
  int64_t latest_step() const { return std::max(step, job().step()); }
  bool trains() const { return plan->kind() == v1::JOB_KIND_TRAIN; }
  const v1::ResourceSpec& resources() const { return plan->spec().resources(); }

  // For `auto`, what it starts with.
  v1::WorkerRange range() const {
    v1::WorkerRange workers = resources().workers();
    workers.set_min(std::max(1, workers.min()));
    workers.set_max(std::max(1, workers.max()));
    return workers;
  }
  int floor() const {
    return probing() ? stored.seats_size() : std::max(1, resources().workers().floor());
  }

  // Empty until it is settled.
  std::string device() const {
    if (!stored.placed().device().empty()) return stored.placed().device();
    const bool bound = resources().device() == kCpu || resources().engine() == "fused" ||
                       plan->spec().train().reproducible();
    if (trains() && !bound) return "";
    return resources().has_device() ? resources().device() : std::string(kCpu);
  }
  // Whether its workers are timing their devices. The first to report settles it.
  bool probing() const { return !stored.seats().empty() && device().empty(); }

  // Once training is over, a new member would only make the others score the model again.
  bool MayGrow() const {
    return trains() && !probing() && job().epoch() < job().epochs() && generation.results.empty() &&
           generation.saver == 0;
  }

  // Null if there is none.
  const v1::StoredSeat* FindSeat(uint64_t id) const {
    const auto found = std::ranges::find(stored.seats(), id, &v1::StoredSeat::id);
    return found == stored.seats().end() ? nullptr : &*found;
  }
};

}  // namespace muster
