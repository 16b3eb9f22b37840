#pragma once

#include <span>
#include <string>
#include <vector>

namespace muster {

// What a queued job needs.
struct Demand {
  int min_workers = 1;
  int max_workers = 1;
  int threads = 1;  // On each worker.
};

struct Offer {
  int threads = 1;
  bool idle = true;
};

// Either who starts the job, or why it waits.
struct Placement {
  std::vector<size_t> members;  // Indexes into the offers, in rank order.
  std::string reason;           // Shown to the user.
};

// Decides which queued jobs start; `queue` is oldest first. Every job that can start gets its
// minimum before any gets more. A job that must wait for busy workers holds the idle ones, so that
// smaller jobs cannot starve it; one that the cluster could never fit holds nothing. Pure: the
// caller holds the lock and applies the result.
std::vector<Placement> PlaceJobs(std::span<const Demand> queue, std::span<const Offer> workers);

}  // namespace muster
