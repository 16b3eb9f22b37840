#pragma once

namespace muster {

// All of `muster`: parses its command line, runs the command, prints any error, and returns the
// exit code. Call it before any thread starts.
int RunCommandLine(int argc, char** argv);

}  // namespace muster
