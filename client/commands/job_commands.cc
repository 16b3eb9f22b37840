#include "client/commands/job_commands.h"

#include "client/submit/follow.h"
#include "client/terminal/event_printer.h"
#include "client/terminal/render.h"
#include "client/terminal/terminal.h"
#include "core/base/exit_codes.h"
#include "core/base/wording.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

ExitCodeOr Done(const absl::Status& status) {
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

ExitCodeOr ListCommand(const ListOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const auto listed, options.cluster.Connect().ListJobs());
  return Done(Print(options.json ? JsonLines(listed.jobs()) : JobsTable(listed)));
}

ExitCodeOr StatusCommand(const JobOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, options.cluster.Connect().GetJob(options.job_id));
  return Done(Print(options.json ? JsonLine(job) : JobText(job)));
}

ExitCodeOr LogsCommand(const LogsOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const auto lock, ClaimResultsFolder(options.out));
  Cluster cluster = options.cluster.Connect();
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(options.job_id));
  return Done(
      ReadJob(cluster, job.job_id(), options.follow, {Shown::kAll, options.json, options.out})
          .status());
}

ExitCodeOr WaitCommand(const JobOptions& options) {
  Cluster cluster = options.cluster.Connect();
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(options.job_id));
  if (job.state() == v1::JOB_STATE_QUEUED)
    Tell(absl::StrCat("job ", job.job_id(), " is waiting for workers: ", job.reason()));
  return ExitCodeOf(
      FollowJob(cluster, job.job_id(), {Shown::kOutcome, options.json, "", job.resumed_seq()}));
}

ExitCodeOr CancelCommand(const JobOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, options.cluster.Connect().CancelJob(options.job_id));
  std::string fate = NameOf(job.state());
  if (job.state() != v1::JOB_STATE_CANCELLED) fate = "had already " + fate;
  if (const std::optional<int64_t> saved = StepsLostBackTo(job)) {
    absl::StrAppend(&fate, " at step ", job.step(), "; resuming would go back to step ", *saved);
  }
  if (!IsOver(job.state())) fate = "will be cancelled once its checkpoint is saved";
  return Done(
      Print(options.json ? JsonLine(job) : absl::StrCat("job ", job.job_id(), " ", fate, "\n")));
}

ExitCodeOr RemoveCommand(const RemoveOptions& options) {
  Cluster cluster = options.cluster.Connect();
  for (const std::string& job_id : options.job_ids) {
    MUSTER_ASSIGN_OR_RETURN(const v1::RemoveJobResponse removed, cluster.RemoveJob(job_id));
    MUSTER_RETURN_IF_ERROR(Print(
        options.json ? JsonLine(removed)
                     : absl::StrCat("job ", removed.job_id(), " removed, which freed ",
                                    ByteSize(static_cast<double>(removed.freed_bytes())), "\n")));
  }
  return kExitDone;
}

ExitCodeOr DownloadCommand(const DownloadOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const auto lock, ClaimResultsFolder(options.out));
  Cluster cluster = options.cluster.Connect();
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(options.job_id));
  if (!IsOver(job.state())) {
    return Invalid("job ", job.job_id(), " is still ", NameOf(job.state()), "; run \"muster wait ",
                   job.job_id(), "\" first");
  }
  return ExitCodeOf(FollowJob(cluster, job.job_id(),
                              {Shown::kOutcome, options.json, options.out, job.resumed_seq()}));
}

}  // namespace muster
