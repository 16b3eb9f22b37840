#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/base/status.h"
#include "core/rpc/access.h"

namespace muster {

// What the command line gave. Each command reads its own part; docs/commands.md describes them.
struct Arguments {
  Endpoint cluster;                   // Execute reads its access.
  bool address_given = false;         // By the flag.
  std::optional<AccessFiles> access;  // Absent if the command never calls the user's cluster.
  double reconnect_seconds = 60;
  bool json = false;
  std::string job_file;
  std::string job_id;
  std::vector<std::string> job_ids;
  std::string model;
  std::vector<std::string> data;
  std::vector<std::string> history;
  std::optional<int64_t> last;
  std::optional<std::string> after;
  std::optional<int64_t> stride;
  std::vector<std::string> keep;
  std::string out_file;
  std::string out;  // Empty if not given.
  std::vector<std::string> overrides;
  int workers = 0;  // 0 if not given, like the next.
  int threads = 0;
  bool dry_run = false;
  bool detach = false;
  bool follow = false;
  bool watch = false;
  bool resume = false;
  bool verbose = false;

  absl::Duration reconnect() const { return absl::Seconds(reconnect_seconds); }
};

// Each returns its exit code, or an error that it has not printed.
using Command = absl::StatusOr<int> (*)(const Arguments&);

absl::StatusOr<int> RunCommand(const Arguments& arguments);
absl::StatusOr<int> SubmitCommand(const Arguments& arguments);
absl::StatusOr<int> ResumeCommand(const Arguments& arguments);
absl::StatusOr<int> EvaluateCommand(const Arguments& arguments);
absl::StatusOr<int> PredictCommand(const Arguments& arguments);
absl::StatusOr<int> ExplainCommand(const Arguments& arguments);
absl::StatusOr<int> InspectCommand(const Arguments& arguments);
absl::StatusOr<int> ListCommand(const Arguments& arguments);
absl::StatusOr<int> StatusCommand(const Arguments& arguments);
absl::StatusOr<int> LogsCommand(const Arguments& arguments);
absl::StatusOr<int> WaitCommand(const Arguments& arguments);
absl::StatusOr<int> CancelCommand(const Arguments& arguments);
absl::StatusOr<int> RemoveCommand(const Arguments& arguments);
absl::StatusOr<int> DownloadCommand(const Arguments& arguments);
absl::StatusOr<int> WorkersCommand(const Arguments& arguments);
absl::StatusOr<int> LocalCommand(const Arguments& arguments);

// Runs a command, prints its error if it has one, and returns the exit code.
int Execute(Command command, Arguments arguments);

}  // namespace muster
