#pragma once

namespace muster {

// The entry point of `muster`: parses the command line, runs the command, prints any error, and
// returns the exit code. Call it before any thread starts.
int RunCommandLine(int argc, char** argv);

}  // namespace muster
