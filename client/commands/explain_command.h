#pragma once

#include <string>

#include "client/commands/command.h"

namespace muster {

struct ExplainOptions {
  ClusterOptions cluster;
  bool json = false;
  std::string job;  // A job's id, or a results folder.
};

// `muster explain`: shows where a job's time went, and what to change.
ExitCodeOr ExplainCommand(const ExplainOptions& options);

}  // namespace muster
