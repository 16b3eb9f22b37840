#include "client/commands.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <utility>

#include "client/event_printer.h"
#include "client/interrupts.h"
#include "client/private_cluster.h"
#include "client/render.h"
#include "client/results_folder.h"
#include "client/submission.h"
#include "core/wire/address.h"
#include "core/wire/exit_codes.h"
#include "core/wire/messages.h"
#include "core/wording.h"

namespace muster {
namespace {

// For the person at the terminal, and never part of a command's output.
void Tell(std::string_view message) {
  std::fprintf(stderr, "muster: %s\n", Printable(message).c_str());
}

int ExitCodeOf(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_FAILED) return kExitJobFailed;
  return job.state() == v1::JOB_STATE_CANCELLED ? kExitCancelled : kExitDone;
}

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

// Which of a job's events a command prints.
enum class Shown : uint8_t { kAll, kQueueing, kOutcome };

bool IsShown(const v1::Event& event, Shown shown) {
  if (shown == Shown::kQueueing)
    return event.has_submitted() || event.has_notice() || event.has_waiting();
  return shown == Shown::kAll || event.has_finished();
}

// Prints a job's events, saves them and its model in `out` unless that is empty, and returns the
// job.
absl::StatusOr<v1::Job> ReadJob(Cluster& cluster, const std::string& job_id, bool follow,
                                Shown shown, bool json, const std::string& out) {
  std::optional<ResultsFolder> folder;
  if (!out.empty()) {
    MUSTER_ASSIGN_OR_RETURN(folder, ResultsFolder::Open(out, job_id));
    if (const auto& previous = folder->previous())
      Tell("moved earlier results to " + previous->string());
  }
  EventPrinter printer(EventPrinter::StyleFor(json, follow && shown == Shown::kAll));
  bool printing = true;
  const auto take = [&](const v1::ReadEventsResponse& news) -> absl::Status {
    if (folder) MUSTER_RETURN_IF_ERROR(folder->Append(news));
    v1::ReadEventsResponse part;
    part.set_step(news.step());
    for (const v1::Event& event : news.events()) {
      if (IsShown(event, shown)) *part.add_events() = event;
    }
    absl::Status printed = printing ? printer.Take(part) : absl::OkStatus();
    if (printed.ok() || !folder) return printed;
    // The results are still worth saving.
    printing = false;
    Tell(absl::StrCat(printed.message(), "; still saving the job's results in ", out));
    return absl::OkStatus();
  };
  MUSTER_RETURN_IF_ERROR(cluster.ReadEvents(job_id, follow, take));
  MUSTER_ASSIGN_OR_RETURN(v1::Job job, cluster.GetJob(job_id));
  if (folder) {
    MUSTER_RETURN_IF_ERROR(folder->SaveArtifacts(cluster, job));
    if (!json)
      Tell(absl::StrCat(job.artifacts().empty() ? "events" : "results", " saved in ", out));
  }
  return job;
}

// Follows a job to its end, and returns the exit code for that.
absl::StatusOr<int> FollowJob(Cluster& cluster, const std::string& job_id, Shown shown, bool json,
                              const std::string& out) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job,
                          ReadJob(cluster, job_id, /*follow=*/true, shown, json, out));
  if (job.state() == v1::JOB_STATE_FAILED && json) {
    Tell(absl::StrCat("job ", job_id, " failed: ", job.reason()));
  }
  return ExitCodeOf(job);
}

absl::StatusOr<Submission> OpenSubmission(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(JobFile job, ReadJobFile(arguments.job_file, arguments.overrides));
  return Submission::Open(std::move(job));
}

absl::StatusOr<int> DryRun(Cluster& cluster, Submission& submission, bool json) {
  MUSTER_RETURN_IF_ERROR(submission.Upload(cluster));
  MUSTER_ASSIGN_OR_RETURN(const auto planned, submission.Submit(cluster, /*dry_run=*/true));
  return Done(Print(json ? DryRunJson(planned) : DryRunYaml(planned)));
}

}  // namespace

absl::StatusOr<int> RunCommand(const Arguments& arguments) {
  constexpr std::string_view kDefaultResults = "muster-results";
  if (arguments.out.empty() && !arguments.dry_run)
    MUSTER_RETURN_IF_ERROR(ResultsFolder::Check(kDefaultResults));
  std::optional<OnInterrupt> on_interrupt(std::in_place,
                                          [](int /*signal*/) { _Exit(kExitCancelled); });
  MUSTER_ASSIGN_OR_RETURN(Submission submission, OpenSubmission(arguments));
  MUSTER_ASSIGN_OR_RETURN(const auto processes, PrivateCluster::Start(arguments.verbose));
  Cluster& cluster = processes->cluster();
  MUSTER_RETURN_IF_ERROR(submission.Check(cluster));
  if (arguments.dry_run) return DryRun(cluster, submission, arguments.json);

  // The workers load LibTorch while the data goes up.
  MUSTER_RETURN_IF_ERROR(processes->StartWorkers(submission.spec().resources()));
  MUSTER_RETURN_IF_ERROR(submission.Upload(cluster));
  MUSTER_RETURN_IF_ERROR(processes->WaitForWorkers());
  MUSTER_ASSIGN_OR_RETURN(const auto submitted, submission.Submit(cluster, /*dry_run=*/false));
  const std::string& job_id = submitted.job().job_id();

  on_interrupt.reset();
  const OnInterrupt cancel([&](int /*signal*/) {
    std::fputc('\n', stderr);
    Tell("cancelling the job; press Ctrl-C again to quit at once");
    cluster.CancelJob(job_id).IgnoreError();
  });
  return FollowJob(
      cluster, job_id, Shown::kAll, arguments.json,
      arguments.out.empty() ? absl::StrCat(kDefaultResults, "/", job_id) : arguments.out);
}

absl::StatusOr<int> SubmitCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(Submission submission, OpenSubmission(arguments));
  Cluster cluster(arguments.address);
  MUSTER_RETURN_IF_ERROR(submission.Check(cluster));
  if (arguments.dry_run) return DryRun(cluster, submission, arguments.json);
  MUSTER_RETURN_IF_ERROR(submission.Upload(cluster));
  MUSTER_ASSIGN_OR_RETURN(const auto submitted, submission.Submit(cluster, /*dry_run=*/false));
  const std::string& job_id = submitted.job().job_id();
  if (arguments.detach) {
    return Done(
        ReadJob(cluster, job_id, /*follow=*/false, Shown::kQueueing, arguments.json, "").status());
  }
  const OnInterrupt leave([&](int signal) {
    std::fputc('\n', stderr);
    Tell(absl::StrCat("job ", job_id, " goes on. Follow it with \"muster logs ", job_id,
                      " --follow\", or stop it with \"muster cancel ", job_id, "\"."));
    ExitBySignal(signal);
  });
  return FollowJob(cluster, job_id, Shown::kAll, arguments.json, arguments.out);
}

absl::StatusOr<int> ListCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const auto listed, Cluster(arguments.address).ListJobs());
  return Done(Print(arguments.json ? JsonLines(listed.jobs()) : JobsTable(listed)));
}

absl::StatusOr<int> StatusCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, Cluster(arguments.address).GetJob(arguments.job_id));
  return Done(Print(arguments.json ? JsonLine(job) : JobText(job)));
}

absl::StatusOr<int> LogsCommand(const Arguments& arguments) {
  Cluster cluster(arguments.address);
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  return Done(
      ReadJob(cluster, job.job_id(), arguments.follow, Shown::kAll, arguments.json, arguments.out)
          .status());
}

absl::StatusOr<int> WaitCommand(const Arguments& arguments) {
  Cluster cluster(arguments.address);
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  if (job.state() == v1::JOB_STATE_QUEUED)
    Tell(absl::StrCat("job ", job.job_id(), " is waiting for workers: ", job.reason()));
  return FollowJob(cluster, job.job_id(), Shown::kOutcome, arguments.json, "");
}

absl::StatusOr<int> CancelCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job,
                          Cluster(arguments.address).CancelJob(arguments.job_id));
  const bool cancelled = job.state() == v1::JOB_STATE_CANCELLED;
  return Done(Print(arguments.json
                        ? JsonLine(job)
                        : absl::StrCat("job ", job.job_id(), cancelled ? " " : " had already ",
                                       NameOf(job.state()), "\n")));
}

absl::StatusOr<int> DownloadCommand(const Arguments& arguments) {
  Cluster cluster(arguments.address);
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(arguments.job_id));
  if (!IsOver(job.state())) {
    return Invalid("job ", job.job_id(), " is still ", NameOf(job.state()), "; run \"muster wait ",
                   job.job_id(), "\" first");
  }
  return FollowJob(cluster, job.job_id(), Shown::kOutcome, arguments.json, arguments.out);
}

absl::StatusOr<int> WorkersCommand(const Arguments& arguments) {
  MUSTER_ASSIGN_OR_RETURN(const auto listed, Cluster(arguments.address).ListWorkers());
  return Done(Print(arguments.json ? JsonLines(listed.workers()) : WorkersTable(listed)));
}

int Execute(Command command, const Arguments& arguments) {
  CatchInterrupts();
  const auto run = [&]() -> absl::StatusOr<int> {
    MUSTER_RETURN_IF_ERROR(At("--address", CheckAddress(arguments.address)));
    if (!arguments.out.empty()) MUSTER_RETURN_IF_ERROR(ResultsFolder::Check(arguments.out));
    return command(arguments);
  };
  const absl::StatusOr<int> code = run();
  if (code.ok()) return *code;
  if (absl::IsCancelled(code.status())) return 128 + SIGPIPE;  // As in `muster logs ID | head`.
  Tell(code.status().message());
  return absl::IsUnavailable(code.status()) ? kExitUnreachable : kExitBadInput;
}

}  // namespace muster
