#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "client/cluster.h"
#include "core/wire/files.h"

namespace muster {

// Writes one job's results. Files of another job that it finds there move into previous/, so
// reusing a folder loses nothing.
class ResultsFolder {
 public:
  // Fails if `path` could not be written to. It creates nothing.
  static absl::Status Check(const std::filesystem::path& path);

  // Starts events.jsonl and metrics.csv afresh.
  static absl::StatusOr<ResultsFolder> Open(const std::filesystem::path& path,
                                            const std::string& job_id);

  absl::Status Append(const v1::ReadEventsResponse& news);
  absl::Status SaveArtifacts(Cluster& cluster, const v1::Job& job) const;

  // Where the other job's files went, if there were any.
  const std::optional<std::filesystem::path>& previous() const { return previous_; }

 private:
  ResultsFolder(std::filesystem::path path, std::optional<std::filesystem::path> previous,
                File events, File metrics)
      : path_(std::move(path)),
        previous_(std::move(previous)),
        events_(std::move(events)),
        metrics_(std::move(metrics)) {}

  std::filesystem::path path_;
  std::optional<std::filesystem::path> previous_;
  File events_;
  File metrics_;
  bool has_header_ = false;
};

}  // namespace muster
