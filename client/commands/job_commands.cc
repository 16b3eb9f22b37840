#include "client/commands/job_commands.h"

#include <csignal>

#include "client/terminal/event_printer.h"
#include "client/submit/follow.h"
#include "client/terminal/interrupts.h"
#include "client/terminal/render.h"
#include "client/results/folder_lock.h"
#include "client/results/own_files.h"
#include "client/results/results_folder.h"
#include "client/terminal/terminal.h"
#include "core/base/memory.h"
#include "core/rpc/address.h"
#include "core/base/exit_codes.h"
#include "core/wire/messages.h"
#include "core/base/wording.h"

namespace muster {
namespace {

absl::StatusOr<int> Done(const absl::Status& status) {
  MUSTER_RETURN_IF_ERROR(status);
  return kExitDone;
}

template <typename Messages>
std::string JsonLines(const Messages& messages) {
  std::string text;
  for (const auto& message : messages) text += JsonLine(message);
  return text;
}

}  // namespace

absl::StatusOr<int> ListCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const auto listed,
                          Cluster(arguments.cluster, arguments.reconnect()).ListJobs());
  return Done(Print(arguments.json ? JsonLines(listed.jobs()) : JobsTable(listed)));
}

absl::StatusOr<int> StatusCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(
      const v1::Job job,
      Cluster(arguments.cluster, arguments.reconnect()).GetJob(arguments.job_id));
  return Done(Print(arguments.json ? JsonLine(job) : JobText(job)));
}

absl::StatusOr<int> LogsCommand(const Arguments& arguments) {
  Cluster cluster(arguments.cluster, arguments.reconnect());
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  return Done(
      ReadJob(cluster, job.job_id(), arguments.follow, {Shown::kAll, arguments.json, arguments.out})
          .status());
}

absl::StatusOr<int> WaitCommand(const Arguments& arguments) {
  Cluster cluster(arguments.cluster, arguments.reconnect());
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  if (job.state() == v1::JOB_STATE_QUEUED)
    Tell(absl::StrCat("job ", job.job_id(), " is waiting for workers: ", job.reason()));
  return ExitCodeOf(
      FollowJob(cluster, job.job_id(), {Shown::kOutcome, arguments.json, "", job.resumed_seq()}));
}

absl::StatusOr<int> CancelCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(
      const v1::Job job,
      Cluster(arguments.cluster, arguments.reconnect()).CancelJob(arguments.job_id));
  std::string fate = NameOf(job.state());
  if (job.state() != v1::JOB_STATE_CANCELLED) fate = "had already " + fate;
  if (const std::optional<int64_t> saved = StepsLostBackTo(job)) {
    absl::StrAppend(&fate, " at step ", job.step(), "; resuming would go back to step ", *saved);
  }
  if (!IsOver(job.state())) fate = "will be cancelled once its checkpoint is saved";
  return Done(
      Print(arguments.json ? JsonLine(job) : absl::StrCat("job ", job.job_id(), " ", fate, "\n")));
}

absl::StatusOr<int> RemoveCommand(const Arguments& arguments) {
  Cluster cluster(arguments.cluster, arguments.reconnect());
  for (const std::string& job_id : arguments.job_ids) {
    MUSTER_ASSIGN_OR_RETURN(const v1::RemoveJobResponse removed, cluster.RemoveJob(job_id));
    MUSTER_RETURN_IF_ERROR(Print(
        arguments.json ? JsonLine(removed)
                       : absl::StrCat("job ", removed.job_id(), " removed, which freed ",
                                      ByteSize(static_cast<double>(removed.freed_bytes())), "\n")));
  }
  return kExitDone;
}

absl::StatusOr<int> DownloadCommand(const Arguments& arguments) {
  Cluster cluster(arguments.cluster, arguments.reconnect());
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  if (!IsOver(job.state())) {
    return Invalid("job ", job.job_id(), " is still ", NameOf(job.state()), "; run \"muster wait ",
                   job.job_id(), "\" first");
  }
  return ExitCodeOf(FollowJob(cluster, job.job_id(),
                              {Shown::kOutcome, arguments.json, arguments.out, job.resumed_seq()}));
}

int Execute(Command command, Arguments arguments) {
  CatchInterrupts();
  KeepFreedMemory();
  std::signal(SIGXFSZ, SIG_IGN);  // A file past the size limit is a failed write, like a full disk.
  const auto run = [&]() -> absl::StatusOr<int> {
    MUSTER_RETURN_IF_ERROR(At("--address", CheckAddress(arguments.cluster.address)));
    if (arguments.access) {
      MUSTER_ASSIGN_OR_RETURN(arguments.cluster.access, ReadCallerAccess(*arguments.access));
    }
    if (arguments.out.empty()) return command(arguments);
    MUSTER_RETURN_IF_ERROR(ResultsFolder::Check(arguments.out));
    if (arguments.dry_run) return command(arguments);
    MUSTER_ASSIGN_OR_RETURN(const auto lock, FolderLock::Take(arguments.out));
    MUSTER_RETURN_IF_ERROR(CheckOwnFiles(arguments.out));
    return command(arguments);
  };
  const absl::StatusOr<int> code = run();
  if (code.ok()) return *code;
  if (absl::IsCancelled(code.status())) return 128 + SIGPIPE;  // As in `muster logs ID | head`.
  Tell(code.status().message());
  return absl::IsUnavailable(code.status()) ? kExitUnreachable : kExitBadInput;
}

}  // namespace muster
