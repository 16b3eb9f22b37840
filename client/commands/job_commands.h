#pragma once

#include <string>
#include <vector>

#include "client/commands/command.h"

// The commands that look after the jobs of a cluster.
namespace muster {

struct ListOptions {
  ClusterOptions cluster;
  bool json = false;
};
ExitCodeOr ListCommand(const ListOptions& options);

// For the commands that take nothing but a job.
struct JobOptions {
  ClusterOptions cluster;
  bool json = false;
  std::string job_id;
};
ExitCodeOr StatusCommand(const JobOptions& options);
ExitCodeOr WaitCommand(const JobOptions& options);
ExitCodeOr CancelCommand(const JobOptions& options);

struct LogsOptions : JobOptions {
  bool follow = false;
  std::string out;  // Empty if it is not given.
};
ExitCodeOr LogsCommand(const LogsOptions& options);

struct DownloadOptions : JobOptions {
  std::string out;
};
ExitCodeOr DownloadCommand(const DownloadOptions& options);

struct RemoveOptions {
  ClusterOptions cluster;
  bool json = false;
  std::vector<std::string> job_ids;
};
ExitCodeOr RemoveCommand(const RemoveOptions& options);

}  // namespace muster
