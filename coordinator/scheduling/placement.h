#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace muster {

// What a job asks of the cluster. It is waiting if it holds no worker.
struct Demand {
  int min_workers = 1;  // What it starts with, or if it runs, what cannot be taken from it.
  int max_workers = 1;
  int threads = 1;                  // On each worker.
  std::vector<size_t> held;         // Indexes into the offers. The last are the first to be taken.
  std::vector<size_t> quarantined;  // Workers that it could not work with.
  std::string device;               // If it is empty, any will do, and an accelerator is best.
};

struct Offer {
  int threads = 1;
  bool usable = true;
  std::string device;
};

bool Suits(const Demand& job, std::span<const Offer> workers, size_t index);

// A job's workers, or why it waits.
struct Placement {
  std::vector<size_t> members;  // Indexes into the offers.
  std::string reason;           // Shown to the user.
};

// Decides who works on what; `jobs` is oldest first. Every job that can start gets its minimum
// before any gets more, if need be from those that hold more than theirs. A job that must wait for
// busy workers holds the idle ones, so that smaller jobs cannot starve it; one that the cluster
// could never fit holds nothing. Pure: the caller holds the lock and applies the result.
std::vector<Placement> PlaceJobs(std::span<const Demand> jobs, std::span<const Offer> workers);

}  // namespace muster
