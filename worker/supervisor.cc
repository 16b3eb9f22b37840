#include "worker/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/exit_codes.h"
#include "core/base/logging.h"
#include "core/base/process.h"
#include "core/base/stop_signals.h"
#include "core/base/stopwatch.h"

namespace muster {
namespace {

constexpr absl::Duration kStopGrace = absl::Seconds(30);  // For a last checkpoint.
constexpr absl::Duration kLongestPause = absl::Seconds(10);
constexpr double kHealthySeconds = 10;  // A child that lived this long is replaced without a pause.

sigset_t BlockStopAndChildSignals() {
  BlockStopSignals();
  sigset_t signals = StopSignals();
  sigaddset(&signals, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Returns the child's wait status, or nothing if a stop signal came first.
std::optional<int> WaitForChildOrStop(pid_t child, const sigset_t& signals) {
  while (true) {
    int signal = 0;
    sigwait(&signals, &signal);
    if (signal != SIGCHLD) return std::nullopt;
    if (int status = 0; waitpid(child, &status, WNOHANG) == child) return status;
  }
}

}  // namespace

int Supervise(const std::function<int(int restarts, const std::string& last_exit)>& work) {
  const sigset_t signals = BlockStopAndChildSignals();
  absl::Duration pause;
  std::string last_exit;
  for (int restarts = 0;; ++restarts) {
    const pid_t child = ForkBoundChild(SIGKILL);
    if (child == 0) ExitNow(work(restarts, last_exit));
    if (child < 0) {
      Log().Error("cannot start a child process");
      return kExitJobFailed;
    }
    const Stopwatch lifetime;
    const std::optional<int> status = WaitForChildOrStop(child, signals);
    if (!status) {
      EndChild(child, SIGTERM, kStopGrace);
      return kExitDone;
    }
    if (restarts == 0 && WIFEXITED(*status) && WEXITSTATUS(*status) == kExitBadInput) {
      return kExitBadInput;
    }
    if (WIFEXITED(*status) && WEXITSTATUS(*status) == kExitUnreachable) return kExitUnreachable;
    last_exit = DescribeExit(*status);
    Log().Warning(absl::StrCat("child process ", child, " ", last_exit, "; replacing it"));
    pause = lifetime.Seconds() > kHealthySeconds
                ? absl::ZeroDuration()
                : std::clamp(2 * pause, absl::Milliseconds(50), kLongestPause);
    if (WaitForStopSignal(pause)) return kExitDone;
  }
}

int RunInChildProcesses(int count, const std::function<int(int index)>& work) {
  if (count == 1) return work(0);
  const sigset_t signals = BlockStopAndChildSignals();
  std::set<pid_t> children;
  int code = kExitDone;
  for (int index = 0; index < count; ++index) {
    const pid_t child = ForkBoundChild(SIGKILL);
    if (child == 0) _exit(work(index));
    if (child > 0) children.insert(child);
    if (child < 0) code = kExitJobFailed;
  }
  while (!children.empty()) {
    int signal = 0;
    sigwait(&signals, &signal);
    std::erase_if(children, [&](pid_t child) {
      if (signal != SIGCHLD) kill(child, SIGTERM);
      int status = 0;
      if (waitpid(child, &status, WNOHANG) != child) return false;
      code = std::max(code, WIFEXITED(status) ? WEXITSTATUS(status) : kExitJobFailed);
      return true;
    });
  }
  return code;
}

}  // namespace muster
