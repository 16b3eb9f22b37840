#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "client/cluster.h"
#include "client/metrics_file.h"

namespace muster {

// Writes one job's results. Files of another job that it finds there move into previous/, so
// reusing a folder loses nothing.
class ResultsFolder {
 public:
  // Fails if `path` could not be written to. It creates nothing.
  static absl::Status Check(const std::filesystem::path& path);

  // The bytes of the folder's last checkpoint that is not damaged.
  static absl::StatusOr<std::string> ReadCheckpoint(const std::filesystem::path& path);

  // Starts events.jsonl and metrics.csv afresh.
  static absl::StatusOr<ResultsFolder> Open(const std::filesystem::path& path,
                                            const std::string& job_id);

  absl::Status Append(const v1::ReadEventsResponse& news);
  // Fetches those that it lacks, and saves those whose epochs it has. The folder keeps the last
  // two.
  absl::Status SaveCheckpoints(Cluster& cluster, const v1::Job& job);
  absl::Status SaveArtifacts(Cluster& cluster, const v1::Job& job) const;

  // Where the other job's files went, if there were any.
  const std::optional<std::filesystem::path>& previous() const { return previous_; }

 private:
  struct Fetched {
    v1::Checkpoint checkpoint;
    DraftFile draft;
  };

  ResultsFolder(std::filesystem::path path, std::optional<std::filesystem::path> previous,
                File events, MetricsFile metrics)
      : path_(std::move(path)),
        previous_(std::move(previous)),
        events_(std::move(events)),
        metrics_(std::move(metrics)) {}

  absl::Status SaveFetchedIfDue();

  std::filesystem::path path_;
  std::optional<std::filesystem::path> previous_;
  File events_;
  MetricsFile metrics_;
  int64_t epoch_ = 0;                    // The last that it has.
  std::optional<v1::Checkpoint> saved_;  // The last.
  // It waits here for its epochs: by then a job that runs ahead may have replaced it.
  std::unique_ptr<Fetched> fetched_;
};

}  // namespace muster
