#pragma once

#include "worker/engine/batch.h"

namespace muster {

// All of muster-worker: parses its command line, and supervises a child that does the work. Returns
// the exit code. `decorate` lets a test's own program put a fault between the data and the loop.
int RunWorkerCommand(int argc, char** argv, const SamplesDecorator& decorate = nullptr);

}  // namespace muster
