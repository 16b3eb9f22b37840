#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <utility>

#include "client/cluster/cluster.h"
#include "client/results/storage_meter.h"

namespace muster {

// Fetches a job's checkpoints and artifacts into its results folder. It borrows the cluster and the
// meter.
class Downloads {
 public:
  Downloads(Cluster& cluster, std::filesystem::path folder, StorageMeter& meter)
      : cluster_(cluster), folder_(std::move(folder)), meter_(meter) {}

  // Fetches the checkpoints that it lacks, and saves those whose epochs the logs have, which is up
  // to `logged_epoch`. The folder keeps the last two. One thread at a time.
  absl::Status SaveCheckpoints(const v1::Job& job, int64_t logged_epoch);
  // Whether one that it has fetched waits for its epochs.
  bool waiting() const { return fetched_ != nullptr; }
  // For a job that has gone back.
  void ForgetFetched() { fetched_.reset(); }

  // A draft that is safely on disk. Any thread may call it.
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
  std::optional<v1::Checkpoint> saved_;  // The last.
  // It waits here for its epochs: by then a job that runs ahead may have replaced it.
  std::unique_ptr<Fetched> fetched_;
};

}  // namespace muster
