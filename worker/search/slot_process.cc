#include "worker/search/slot_process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "core/base/device_names.h"
#include "core/base/exit_codes.h"
#include "core/base/logging.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "worker/search/serve_slot.h"

namespace muster {
namespace {

// Runs one process for the slot, and returns its wait status, or nothing if the seat ended first.
absl::StatusOr<std::optional<int>> RunOneProcess(int number, const v1::Assignment& assignment,
                                                 const std::stop_token& cut,
                                                 const std::stop_token& end) {
  std::vector<std::string> words;
  std::ifstream line("/proc/self/cmdline");
  for (std::string word; std::getline(line, word, '\0');) words.push_back(word);
  words.push_back(absl::StrCat(kSlotFlag, "=", number));
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "a slot's pipe");
  const pid_t child = ForkBoundChild(SIGKILL);
  if (child == 0) {
    dup2(ends[0], STDIN_FILENO);
    execv("/proc/self/exe", arguments.data());
    _exit(kExitBadInput);
  }
  close(ends[0]);
  google::protobuf::util::SerializeDelimitedToFileDescriptor(assignment, ends[1]);
  int status = 0;
  bool ended = child < 0;
  while (!ended && Pause(absl::Milliseconds(20), end)) {
    if (cut.stop_requested() && ends[1] >= 0) close(std::exchange(ends[1], -1));
    ended = waitpid(child, &status, WNOHANG) == child;
  }
  if (!ended) EndChild(child, SIGKILL, absl::ZeroDuration());
  if (ends[1] >= 0) close(ends[1]);
  if (child < 0) return absl::ResourceExhaustedError("cannot start a process for a trial");
  return ended ? std::optional(status) : std::nullopt;
}

}  // namespace

absl::Status SuperviseSlot(int number, const v1::Assignment& assignment, const std::stop_token& cut,
                           const std::stop_token& end) {
  do {
    MUSTER_ASSIGN_OR_RETURN(const std::optional<int> status,
                            RunOneProcess(number, assignment, cut, end));
    if (!status || *status == 0) break;
    const std::string fate =
        absl::StrCat("the process of slot ", number, " ", DescribeExit(*status));
    if (WIFEXITED(*status) && WEXITSTATUS(*status) == kExitBadInput)
      return absl::InternalError(fate);
    Log().Job(assignment.seat().job_id()).Warning(fate + "; replacing it");
  } while (Pause(absl::Milliseconds(100), end));
  return absl::OkStatus();
}

absl::Status RunSlotProcess(int number, const AgentOptions& options) {
  v1::Assignment assignment;
  google::protobuf::io::FileInputStream input(STDIN_FILENO);
  if (!google::protobuf::util::ParseDelimitedFromZeroCopyStream(&assignment, &input, nullptr))
    return Invalid(kSlotFlag, " is only for a worker's own use");
  const std::stop_source cut;
  std::thread([cut] {
    char ignored = 0;
    while (read(STDIN_FILENO, &ignored, 1) > 0) {
    }
    cut.request_stop();
  }).detach();

  MUSTER_ASSIGN_OR_RETURN(BlockCache cache,
                          BlockCache::Open(options.cache_dir, options.cache_bytes));
  WorkerClient client(options.coordinator);
  while (!client.Open().ok()) Pause(absl::Milliseconds(200), {});
  const SplitReader reader{.client = client, .cache = cache, .seat = assignment.seat()};
  SharedSplits splits;
  Totals totals;
  return ServeSlot({number, std::string(kCpu), assignment.plan(), options, reader, splits, totals,
                    cut.get_token()});
}

}  // namespace muster
