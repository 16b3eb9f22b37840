#pragma once

#include "worker/job/agent_options.h"

namespace muster {

// All of muster-worker: parses its command line, and supervises a child that does the work. Returns
// the exit code.
int RunWorkerCommand(int argc, char** argv, const Hooks& hooks = {});

}  // namespace muster
