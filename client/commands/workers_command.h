#pragma once

#include "client/commands/command.h"

namespace muster {

struct WorkersOptions {
  ClusterOptions cluster;
  bool json = false;
  bool watch = false;
};

// `muster workers`: lists the cluster's workers, once or with --watch each second.
ExitCodeOr WorkersCommand(const WorkersOptions& options);

}  // namespace muster
