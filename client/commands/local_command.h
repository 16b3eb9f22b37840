#pragma once

#include "client/commands/command.h"

namespace muster {

struct LocalOptions {
  bool json = false;
  bool verbose = false;
  int workers = 0;  // 0 if it is not given.
  int threads = 0;  // 0 if it is not given.
};

// Keeps a private cluster for other programs.
ExitCodeOr LocalCommand(const LocalOptions& options);

}  // namespace muster
