#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>

#include "absl/time/time.h"

// Child processes and scheduling. These calls are specific to Linux.
namespace muster {

// Like fork(2), but the kernel sends the child `signal` when the calling thread ends, however it
// ends.
pid_t ForkBoundChild(int signal);

// A shell command whose standard output the caller reads.
struct ShellCommand {
  pid_t process = -1;  // If it could not be started, errno says why.
  int output = -1;
};

// Runs it in `folder`, with nothing on standard input. Any failure in a pipeline is its failure.
ShellCommand StartShell(const std::string& command, const std::filesystem::path& folder);

// What `work` prints when it runs in a forked child.
std::string OutputOfChild(const std::function<void()>& work);

// Whether NVIDIA's driver is here. It costs far less than asking CUDA.
bool HasGpuDriver();

// Makes this process the parent of its descendants when their own parents end.
void AdoptOrphans();

// Sends `signal`, then SIGKILL if the child outlives `grace`, and reaps it.
void EndChild(pid_t child, int signal, absl::Duration grace);

// "exited with code 1" or "was killed by signal 9 (Killed)", for a status from waitpid(2).
std::string DescribeExit(int status);

// The cores that this process may run on.
int UsableCores();

// What all of this process's threads have used so far.
double CpuSeconds();
// The same for the calling thread alone.
double ThreadCpuSeconds();

// Stops this thread, and those it starts, from pre-empting others when they wake. Gloo's threads
// otherwise do that to each other, which makes a small all-reduce several times slower.
void PreferThroughput();

// The folder that holds the running program.
std::filesystem::path ProgramFolder();

}  // namespace muster
