#pragma once

#include <string>
#include <vector>

#include "client/commands/command.h"

namespace muster {

struct InspectOptions {
  bool json = false;
  std::vector<std::string> source;
};

// `muster inspect`: shows how a source is read, and what its columns hold.
ExitCodeOr InspectCommand(const InspectOptions& options);

}  // namespace muster
