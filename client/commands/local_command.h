#pragma once

#include "client/commands/command.h"

namespace muster {

struct LocalOptions {
  bool json = false;
  bool verbose = false;
  int workers = 0;  // 0 if it is not given.
  int threads = 0;  // 0 if it is not given.
};

// `muster local`: starts a private cluster for other programs, prints its address, and keeps it
// until standard input ends or gives a line.
ExitCodeOr LocalCommand(const LocalOptions& options);

}  // namespace muster
