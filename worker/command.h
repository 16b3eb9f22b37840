#pragma once

#include "worker/task/agent_options.h"

namespace muster {

// The main function of muster-worker: it parses its command line, and supervises a child that does
// the work. Returns the exit code.
int RunWorkerCommand(int argc, char** argv, const Hooks& hooks = {});

}  // namespace muster
