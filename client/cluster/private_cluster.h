#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/cluster/cluster.h"

namespace muster {

// A private cluster: a coordinator and workers that run as child processes for one command, in a
// temporary folder that only this user can enter. This object owns the processes and the folder.
// They go when it does, or when this process does, however it ends. Use it from the main thread.
class PrivateCluster {
 public:
  // Starts the coordinator. With `verbose` the cluster logs to standard error. Results that do not
  // fit in the temporary folder spill into a hidden folder in `spill_parent`, if that is given.
  static absl::StatusOr<std::unique_ptr<PrivateCluster>> Start(
      bool verbose, const std::string& spill_parent = "");
  ~PrivateCluster();

  Cluster& cluster() { return *cluster_; }
  const std::string& address() const { return address_; }

  // Starts the workers that a valid `resources` asks for. If it names no device, GPUs are looked
  // for only for a job that `trains`.
  absl::Status StartWorkers(const v1::ResourceSpec& resources, bool trains);
  absl::Status WaitForWorkers();

 private:
  PrivateCluster(std::filesystem::path folder, bool verbose);

  // Starts `program` as a child, which gets `orphan_signal` if this process ends first.
  absl::Status Spawn(const std::string& program, std::vector<std::string> arguments,
                     int orphan_signal);
  // Polls `ready`, and fails if one of the processes ends first.
  absl::Status WaitUntil(const std::function<absl::StatusOr<bool>()>& ready) const;

  std::filesystem::path folder_;
  std::filesystem::path spill_folder_;
  std::string address_;
  bool verbose_;
  std::vector<pid_t> processes_;  // The coordinator, then the workers. Each leads a process group.
  std::unique_ptr<Cluster> cluster_;
};

}  // namespace muster
