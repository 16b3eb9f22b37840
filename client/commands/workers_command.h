#pragma once

#include "client/commands/command.h"

namespace muster {

struct WorkersOptions {
  ClusterOptions cluster;
  bool json = false;
  bool watch = false;
};

// Shows the cluster's workers, once or live.
ExitCodeOr WorkersCommand(const WorkersOptions& options);

}  // namespace muster
