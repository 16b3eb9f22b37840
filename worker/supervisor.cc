#include "worker/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "absl/strings/str_cat.h"
#include "core/process.h"
#include "core/stopwatch.h"
#include "core/wire/exit_codes.h"
#include "core/wire/logging.h"
#include "core/wire/stop_signals.h"

namespace muster {
namespace {

constexpr absl::Duration kStopGrace = absl::Seconds(30);  // For a last checkpoint.
constexpr absl::Duration kLongestPause = absl::Seconds(10);
constexpr double kHealthySeconds = 10;  // A child that lived this long is replaced without a pause.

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
  BlockStopSignals();
  sigset_t signals = StopSignals();
  sigaddset(&signals, SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  absl::Duration pause;
  std::string last_exit;
  for (int restarts = 0;; ++restarts) {
    const pid_t child = ForkBoundChild(SIGKILL);
    if (child == 0) _exit(work(restarts, last_exit));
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
    last_exit = DescribeExit(*status);
    Log().Warning(absl::StrCat("child process ", child, " ", last_exit, "; replacing it"));
    pause = lifetime.Seconds() > kHealthySeconds
                ? absl::ZeroDuration()
                : std::clamp(2 * pause, absl::Milliseconds(50), kLongestPause);
    if (WaitForStopSignal(pause)) return kExitDone;
  }
}

}  // namespace muster
