#include "absl/log/globals.h"
#include "client/commands/command_line.h"
#include "core/base/process.h"

int main(int argc, char** argv) {
  // gRPC would note a failed handshake, which the command explains itself.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
  muster::ExitNow(muster::RunCommandLine(argc, argv));
}
