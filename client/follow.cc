#include "client/follow.h"

#include <algorithm>
#include <optional>

#include "client/event_printer.h"
#include "client/results_folder.h"
#include "client/terminal.h"
#include "core/wire/exit_codes.h"

namespace muster {
namespace {

bool MayBringCheckpoint(const v1::Event& event) {
  return event.has_checkpoint() || event.has_resumed();
}

// The part of `news` that goes to standard output.
v1::ReadEventsResponse Select(const v1::ReadEventsResponse& news, const Viewing& viewing) {
  const Shown shown = viewing.shown;
  v1::ReadEventsResponse part;
  part.set_step(news.step());
  for (const v1::Event& event : news.events()) {
    if (event.seq() < viewing.first_seq) continue;
    const bool queueing =
        event.has_submitted() || event.has_resumed() || event.has_notice() || event.has_waiting();
    if (shown == Shown::kAsides) {
      if (event.has_notice()) Tell("note: " + event.notice().message());
      if (event.has_waiting()) Tell("waiting for workers: " + event.waiting().reason());
    } else if (shown == Shown::kAll ||
               (shown == Shown::kQueueing ? queueing : event.has_finished())) {
      *part.add_events() = event;
    }
  }
  return part;
}

}  // namespace

absl::StatusOr<v1::Job> ReadJob(Cluster& cluster, const std::string& job_id, bool follow,
                                const Viewing& viewing) {
  std::optional<ResultsFolder> folder;
  if (!viewing.out.empty()) {
    MUSTER_ASSIGN_OR_RETURN(folder, ResultsFolder::Open(viewing.out, job_id));
    if (const auto& previous = folder->previous())
      Tell("moved earlier results to " + previous->string());
  }
  EventPrinter printer(
      EventPrinter::StyleFor(viewing.json, follow && viewing.shown == Shown::kAll));
  bool printing = true;
  const auto take = [&](const v1::ReadEventsResponse& news) -> absl::Status {
    if (folder) MUSTER_RETURN_IF_ERROR(folder->Append(news));
    if (folder && std::ranges::any_of(news.events(), MayBringCheckpoint)) {
      MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster.GetJob(job_id));
      MUSTER_RETURN_IF_ERROR(folder->SaveCheckpoints(cluster, job));
    }
    absl::Status printed = printing ? printer.Take(Select(news, viewing)) : absl::OkStatus();
    if (printed.ok() || !folder) return printed;
    // The results are still worth saving.
    printing = false;
    Tell(absl::StrCat(printed.message(), "; still saving the job's results in ", viewing.out));
    return absl::OkStatus();
  };
  MUSTER_RETURN_IF_ERROR(cluster.ReadEvents(job_id, follow, take));
  MUSTER_ASSIGN_OR_RETURN(v1::Job job, cluster.GetJob(job_id));
  if (folder) {
    MUSTER_RETURN_IF_ERROR(folder->SaveArtifacts(cluster, job));
    std::string_view saved = job.checkpoints().empty() ? "events" : "events and a checkpoint";
    if (!job.artifacts().empty()) saved = "results";
    if (!job.artifacts().empty() && job.state() != v1::JOB_STATE_SUCCEEDED) {
      Tell("note: the model is the one that the job had before it was resumed");
    }
    if (!viewing.json) Tell(absl::StrCat(saved, " saved in ", viewing.out));
  }
  return job;
}

absl::StatusOr<v1::Job> FollowJob(Cluster& cluster, const std::string& job_id,
                                  const Viewing& viewing) {
  MUSTER_ASSIGN_OR_RETURN(v1::Job job, ReadJob(cluster, job_id, /*follow=*/true, viewing));
  if (job.state() == v1::JOB_STATE_FAILED && (viewing.json || viewing.shown == Shown::kAsides)) {
    Tell(absl::StrCat("job ", job_id, " failed: ", job.reason()));
  }
  return job;
}

absl::StatusOr<int> ExitCodeOf(const absl::StatusOr<v1::Job>& job) {
  MUSTER_RETURN_IF_ERROR(job.status());
  if (job->state() == v1::JOB_STATE_FAILED) return kExitJobFailed;
  return job->state() == v1::JOB_STATE_CANCELLED ? kExitCancelled : kExitDone;
}

}  // namespace muster
