#pragma once

#include <string>
#include <vector>

#include "client/commands/command.h"

// The commands that manage a cluster's jobs: list, status, wait, cancel, logs, download and rm.
namespace muster {

struct ListOptions {
  ClusterOptions cluster;
  bool json = false;
};
ExitCodeOr ListCommand(const ListOptions& options);

// The options of the commands that take nothing but a job's id.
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
  std::string out;  // The results folder, or empty without --out.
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
