#pragma once

#include <string>
#include <vector>

#include "client/commands/command.h"

namespace muster {

struct CompareOptions {
  ClusterOptions cluster;
  bool json = false;
  std::vector<std::string> jobs;  // Each is a job's id, or a results folder.
};

// `muster compare`: sets jobs side by side, with the keys that differ, and the scores.
ExitCodeOr CompareCommand(const CompareOptions& options);

}  // namespace muster
