#pragma once

#include <cstdint>
#include <string>

#include "client/cluster/cluster.h"

namespace muster {

// Which of a job's events a command prints.
enum class Shown : uint8_t {
  kAll,
  kQueueing,
  kOutcome,
  kAsides,  // Only notices and waits, on standard error, which leaves standard output free.
  kNone,
};

// Where a job's results can be had if their folder fails.
enum class Rescue : uint8_t { kFromCluster, kInTemporaryFolder, kNone };

struct Viewing {
  Shown shown = Shown::kAll;
  bool json = false;
  std::string out;        // The results folder, if there is to be one.
  int64_t first_seq = 0;  // Earlier events are saved, but not printed.
  bool resumes = false;   // From the checkpoint in `out`.
  bool advises = false;   // It ends with the top finding.
  Rescue rescue = Rescue::kFromCluster;
};

// Prints a job's events, saves them, its checkpoints and its model, and returns the job.
absl::StatusOr<v1::Job> ReadJob(Cluster& cluster, const std::string& job_id, bool follow,
                                const Viewing& viewing);

// The same up to the job's end. It makes sure that the cause of a failure is seen.
absl::StatusOr<v1::Job> FollowJob(Cluster& cluster, const std::string& job_id,
                                  const Viewing& viewing);

absl::StatusOr<int> ExitCodeOf(const absl::StatusOr<v1::Job>& job);

}  // namespace muster
