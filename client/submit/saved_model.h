#pragma once

#include <string>
#include <vector>

#include "client/cluster/cluster.h"

namespace muster {

// A model that a job has trained.
struct SavedModel {
  v1::TrainedModel model;
  std::vector<std::string> blobs;  // Those that it names, unless the cluster holds them.

  // Moves the blobs there.
  absl::Status Send(Cluster& cluster);

  static absl::StatusOr<SavedModel> FromFolder(const std::string& folder);
  static absl::StatusOr<SavedModel> FromJob(Cluster& cluster, const std::string& job_id);

  // The spec and the schema of a checkpoint's model.
  static absl::StatusOr<v1::TrainedModel> DescribeCheckpoint(std::string_view bytes);
  // The latest weights of a job that has no model. They serve only to start another job.
  static absl::StatusOr<SavedModel> FromCheckpoint(std::string bytes);
  // The model if there is one, and otherwise the last checkpoint.
  static absl::StatusOr<SavedModel> LatestInFolder(const std::string& folder);
  static absl::StatusOr<SavedModel> LatestOfJob(Cluster& cluster, const std::string& job_id);
};

}  // namespace muster
