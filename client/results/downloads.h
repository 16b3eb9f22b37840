#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "client/cluster/cluster.h"
#include "client/results/storage_meter.h"

namespace muster {

// The downloader of a job's checkpoints and artifacts into its results folder. It borrows the
// cluster and the meter. Any thread may call FetchArtifact, and one thread at a time the other
// methods.
class Downloads {
 public:
  Downloads(Cluster& cluster, std::filesystem::path folder, StorageMeter& meter)
      : cluster_(cluster), folder_(std::move(folder)), meter_(meter) {}

  // Downloads the job's new checkpoints, and saves those up to `logged_epoch`, the last epoch in
  // the logs. The folder keeps the last two.
  absl::Status SaveCheckpoints(const v1::Job& job, int64_t logged_epoch);
  // Whether a downloaded checkpoint is waiting for the logs to reach its epoch.
  bool waiting() const { return fetched_ != nullptr; }
  // Drops the waiting checkpoint. Call it when the job has been rewound.
  void ForgetFetched() { fetched_.reset(); }

  // Downloads an artifact into a draft, which is synced to disk but not committed.
  absl::StatusOr<DraftFile> FetchArtifact(const v1::Artifact& artifact) const;

 private:
  struct Fetched {
    v1::Checkpoint checkpoint;
    DraftFile draft;
  };

  absl::StatusOr<DraftFile> Fetch(const std::string& digest, const std::string& name) const;
  absl::Status Commit(DraftFile& draft) const;
  absl::Status SaveFetchedIfDue(int64_t logged_epoch);

  Cluster& cluster_;
  std::filesystem::path folder_;
  StorageMeter& meter_;
  std::optional<v1::Checkpoint> saved_;  // The last checkpoint that was saved.
  // The checkpoint that waits for the logs to reach its epoch. It is downloaded early, since by
  // then a job that runs ahead may have replaced it.
  std::unique_ptr<Fetched> fetched_;
};

}  // namespace muster
