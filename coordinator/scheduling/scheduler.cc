#include "coordinator/scheduling/scheduler.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/base/logging.h"
#include "core/wire/messages.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// Workers need a moment to find a coordinator that has come back.
constexpr absl::Duration kRestartGrace = absl::Seconds(5);
}  // namespace

Scheduler::Scheduler(JobTable& jobs, Roster& roster, BlobStore& blobs, absl::Duration timeout)
    : jobs_(jobs), roster_(roster), blobs_(blobs), timeout_(timeout) {
  for (ActiveJob& job : jobs_.active()) {
    for (const v1::StoredSeat& seat : job.stored.seats()) {
      roster_.Restore(seat, job.job().job_id(), kRestartGrace);
    }
    Log()
        .Job(job.job().job_id())
        .Info(absl::StrCat("recovered, with ", Count(job.stored.seats_size(), "worker")));
    // Its rendezvous store is gone.
    if (job.stored.has_change()) job.generation.doomed = "the coordinator restarted";
  }
}

absl::Status Scheduler::Reconcile() {
  absl::Status status;
  for (auto next = jobs_.active().begin(); next != jobs_.active().end();) {
    ActiveJob& job = *next++;
    if (!job.stored.seats().empty() || job.stored.cancelling()) status.Update(Mend(job));
  }
  MUSTER_RETURN_IF_ERROR(status);
  return Place();
}

void Scheduler::Tick(absl::Duration elapsed) {
  std::vector<uint64_t> silent;
  for (Roster::Worker& worker : roster_.workers()) {
    worker.silence += elapsed;
    if (worker.silence > timeout_) silent.push_back(worker.token);
  }
  for (const uint64_t token : silent) {
    Drop(token, absl::StrCat("it was silent for ", absl::FormatDuration(timeout_)));
  }
  for (ActiveJob& job : jobs_.active()) {
    const bool stuck = !job.stored.seats().empty() && !Stuck(job).empty();
    job.generation.stuck = stuck ? job.generation.stuck + elapsed : absl::ZeroDuration();
    if (job.generation.saver != 0) job.generation.unsaved += elapsed;
    for (auto& [token, left] : job.failures.quarantined) left -= elapsed;
    std::erase_if(job.failures.quarantined,
                  [](const auto& entry) { return entry.second <= absl::ZeroDuration(); });
  }
}

const Roster::Worker& Scheduler::Register(const v1::RegisterRequest& request) {
  if (request.supervisor() == 0) return roster_.Add(request);
  const std::string end = "its process " + request.last_exit();
  const auto earlier = std::ranges::find_if(roster_.workers(), [&](const Roster::Worker& worker) {
    return worker.registration.supervisor() == request.supervisor();
  });
  if (earlier != roster_.workers().end()) {
    Drop(earlier->token, request.last_exit().empty() ? "it registered again" : end);
  }
  for (ActiveJob& job : jobs_.active()) {
    if (job.failures.supervisors.erase(request.supervisor()) > 0 && !request.last_exit().empty()) {
      job.failures.crash = absl::StrCat("on ", request.host(), ", ", end);
    }
  }
  return roster_.Add(request);
}

bool Scheduler::OnHeartbeat(Roster::Worker& worker, const v1::HeartbeatRequest& heartbeat) {
  const v1::HeartbeatRequest before = std::exchange(worker.heartbeat, heartbeat);
  worker.silence = absl::ZeroDuration();
  ActiveJob* job = worker.job_id.empty() ? nullptr : jobs_.FindActive(worker.job_id);
  if (job != nullptr && job->FindSeat(heartbeat.seat().id()) != nullptr) {
    job->step = std::max(job->step, heartbeat.step());
    // Those that were stuck may have been a step further than they had said.
    if (job->step > job->failures.stuck_step + 1) job->failures.stuck = 0;
  }
  return heartbeat.leaving() || heartbeat.ready() != before.ready();
}

void Scheduler::Drop(uint64_t token, std::string_view why) {
  const Roster::Worker* worker = roster_.Find(token);
  if (worker == nullptr) return;
  Log().Worker(worker->name).Warning(absl::StrCat("lost: ", why));
  if (ActiveJob* job = jobs_.FindActive(worker->job_id)) {
    job->failures.losses[token] = why;
    job->failures.silence = std::max(job->failures.silence, worker->silence);
    job->failures.supervisors.insert(worker->registration.supervisor());
  }
  roster_.Remove(token);
  ++losses_;
}

v1::HeartbeatResponse Scheduler::AssignmentOf(uint64_t token) {
  v1::HeartbeatResponse response;
  const Roster::Worker* worker = roster_.Find(token);
  if (worker == nullptr || worker->job_id.empty()) return response;
  const ActiveJob& job = *jobs_.FindActive(worker->job_id);
  const auto& seats = job.stored.seats();
  const auto own = std::ranges::find(seats, token, &v1::StoredSeat::token);
  v1::Assignment& assignment = *response.mutable_assignment();
  v1::Seat& seat = *assignment.mutable_seat();
  seat.set_job_id(worker->job_id);
  seat.set_id(own->id());
  seat.set_save(job.generation.saver == own->id());
  assignment.set_size(seats.size());
  assignment.set_device(job.device());
  if (!own->member() || job.generation.saver != 0 || job.probing()) return response;
  seat.set_generation(job.job().generation());
  assignment.set_rank(CountMembers(std::ranges::subrange(seats.begin(), own)));
  assignment.set_size(CountMembers(seats));
  return response;
}

const v1::HeartbeatRequest& Scheduler::HeartbeatOf(const v1::StoredSeat& seat) {
  const Roster::Worker* worker = roster_.Find(seat.token());
  return worker != nullptr && worker->heartbeat.seat().id() == seat.id()
             ? worker->heartbeat
             : v1::HeartbeatRequest::default_instance();
}

std::vector<v1::StoredSeat> Scheduler::ByWorth(std::vector<v1::StoredSeat> seats) {
  std::ranges::stable_sort(seats, std::greater(), [this](const v1::StoredSeat& seat) {
    return std::pair(seat.member(), HeartbeatOf(seat).holds_state());
  });
  return seats;
}

absl::Status Scheduler::Conclude(ActiveJob& job) {
  v1::MemberResult all;
  for (int rank = 0; const v1::StoredSeat& seat : job.stored.seats()) {
    if (!seat.member()) continue;
    const v1::MemberResult& result = job.generation.results.at(seat.id());
    if (rank++ == 0) {
      all = result;
      continue;
    }
    if (result.finished().weights_sha256() != all.finished().weights_sha256()) {
      return Fail(job, absl::StrCat("workers ", job.job().workers(0), " and ", seat.worker(),
                                    " ended with different weights"));
    }
    all.mutable_predictions()->MergeFrom(result.predictions());
    if (result.finished().data_wait_seconds() > all.finished().data_wait_seconds()) {
      all.mutable_finished()->set_data_wait_seconds(result.finished().data_wait_seconds());
    }
  }
  all.mutable_finished()->set_state(v1::JOB_STATE_SUCCEEDED);
  MUSTER_RETURN_IF_ERROR(Finish(job, all));
  for (const v1::Artifact& artifact : all.artifacts()) {
    // No worker has sent these two, so any claim on them is another submitter's.
    if (artifact.name() == kProgramFile || artifact.name() == kEvalProgramFile) continue;
    blobs_.ReleaseClaim(artifact.digest());
  }
  for (const std::string& digest : all.predictions()) blobs_.ReleaseClaim(digest);
  return absl::OkStatus();
}

absl::Status Scheduler::Fail(ActiveJob& job, std::string_view error) {
  v1::MemberResult result;
  result.mutable_finished()->set_state(v1::JOB_STATE_FAILED);
  result.mutable_finished()->set_error(error);
  return Finish(job, result);
}

absl::Status Scheduler::Finish(ActiveJob& job, const v1::MemberResult& result) {
  const v1::StoredJob before = job.stored;
  MUSTER_RETURN_IF_ERROR(jobs_.Finish(job, result));
  Release(before);
  return absl::OkStatus();
}

absl::Status Scheduler::Seat(ActiveJob& job, const Seating& seating) {
  const v1::StoredJob before = job.stored;
  MUSTER_RETURN_IF_ERROR(jobs_.Seat(job, seating));
  Release(before);
  for (const v1::StoredSeat& seat : seating.seats) {
    roster_.Find(seat.token())->job_id = job.job().job_id();
  }
  if (seating.regroups || seating.seats.empty()) job.generation = {};
  job.failures.losses.clear();
  job.failures.silence = absl::ZeroDuration();
  return absl::OkStatus();
}

void Scheduler::Release(const v1::StoredJob& stored) {
  for (const v1::StoredSeat& seat : stored.seats()) {
    if (Roster::Worker* worker = roster_.Find(seat.token())) worker->job_id.clear();
  }
}

}  // namespace muster
