#pragma once

#include <functional>
#include <string>

// The supervisor: the parent process that restarts a worker's process when it dies.
namespace muster {

// Runs `work` in a child process, and again in a new one whenever that crashes or gives up. `work`
// is told how many children came before it and how the last ended, starts with the stop signals
// blocked, and returns an exit code. Returns after a stop signal, when the first child finds its
// options unusable, or when one is refused by the coordinator.
//
// Children are forked and not executed afresh, so LibTorch is loaded once and a replacement is
// ready in milliseconds. Call it before the process has a second thread.
int Supervise(const std::function<int(int restarts, const std::string& last_exit)>& work);

// Calls `work(index)` in each of `count` child processes, and passes a stop signal on to them. Once
// all have ended it returns the highest of their exit codes.
int RunInChildProcesses(int count, const std::function<int(int index)>& work);

}  // namespace muster
