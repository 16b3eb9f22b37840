#pragma once

#include <csignal>
#include <optional>

#include "absl/time/time.h"

namespace muster {

// SIGINT, SIGTERM and SIGHUP, which ask a program to stop.
sigset_t StopSignals();

// Holds those back for WaitForStopSignal, and ignores SIGPIPE. Call it before starting any thread.
void BlockStopSignals();

// Returns the signal's number, or nothing if the wait timed out or was interrupted.
std::optional<int> WaitForStopSignal(absl::Duration timeout = absl::InfiniteDuration());

}  // namespace muster
