// What the coordinator does when a worker calls.

#include <algorithm>
#include <ranges>

#include "coordinator/jobs/audit.h"
#include "coordinator/service/coordinator.h"
#include "core/base/stopwatch.h"
#include "core/rpc/address.h"
#include "core/base/logging.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

constexpr absl::Duration kHeartbeatWait = absl::Milliseconds(250);
constexpr double kStalledCallSeconds = 1;
constexpr size_t kMaxRegistrationBytes = 2048;

absl::Status Unknown() { return absl::NotFoundError("the coordinator does not know this worker"); }

}  // namespace

absl::StatusOr<v1::RegisterResponse> Coordinator::Register(const v1::RegisterRequest& request) {
  if (request.host().empty() || request.threads() < 1) {
    return Invalid("a worker needs a host name and at least one thread");
  }
  if (request.ByteSizeLong() > kMaxRegistrationBytes) return Invalid("its names are too long");
  if (!request.metrics_address().empty()) {
    MUSTER_RETURN_IF_ERROR(CheckAddress(request.metrics_address()));
  }
  const MutexLock lock(mutex_);
  const Roster::Worker& worker = scheduler_.Register(request);
  v1::RegisterResponse response;
  response.set_worker(worker.name);
  response.set_token(worker.token);
  Reconcile();
  return response;
}

absl::StatusOr<v1::HeartbeatResponse> Coordinator::Heartbeat(const v1::HeartbeatRequest& request,
                                                             const Gone& gone) {
  // A call that its worker gave up on, because this process stalled, says nothing of that worker.
  if (gone()) return absl::CancelledError("the caller went away");
  const Stopwatch age;
  const MutexLock lock(mutex_);
  Roster::Worker* worker = roster_.Find(request.token());
  if (worker == nullptr) return Unknown();
  if (scheduler_.OnHeartbeat(*worker, request)) Reconcile();
  if (request.leaving() && worker->job_id.empty()) {
    Log().Worker(worker->name).Info("left");
    roster_.Remove(request.token());
    return Unknown();
  }

  v1::HeartbeatResponse response;
  const auto differs = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    response = scheduler_.AssignmentOf(request.token());
    return !SameSeat(response.assignment().seat(), request.seat());
  };
  const absl::Status waited = Await(differs, kHeartbeatWait, gone);
  if (absl::IsCancelled(waited) && age.Seconds() < kStalledCallSeconds) {
    scheduler_.Drop(request.token(), "its connection closed");
    Reconcile();
  }
  MUSTER_RETURN_IF_ERROR(waited);
  if (const v1::Seat& seat = response.assignment().seat();
      response.has_assignment() && seat.id() != request.seat().id()) {
    *response.mutable_assignment()->mutable_plan() = *jobs_.FindActive(seat.job_id())->plan;
  }
  return response;
}

absl::StatusOr<v1::ReportResponse> Coordinator::Report(const v1::ReportRequest& request) {
  const v1::Seat& seat = request.seat();
  std::shared_ptr<const v1::JobPlan> plan;
  int64_t published = 0;
  {
    const MutexLock lock(mutex_);
    MUSTER_ASSIGN_OR_RETURN(const ActiveJob* job,
                            request.has_result() ? JobOfGeneration(seat) : JobOf(seat));
    if (request.has_result() && job->generation.results.contains(seat.id())) {
      return v1::ReportResponse();
    }
    plan = job->plan;
    published = job->job().epoch();
  }
  const FetchBlob fetch = [this](const std::string& digest) { return GetBlob(digest); };
  Audited audited = AuditReport(*plan, fetch, request, published);  // It may take a while.

  const MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, JobOf(seat));
  if (request.has_settled()) MUSTER_RETURN_IF_ERROR(jobs_.RecordRegroup(*job, request.settled()));
  if (request.has_timed()) MUSTER_RETURN_IF_ERROR(scheduler_.TakeTimed(*job, request.timed()));
  if (!request.notice().empty()) MUSTER_RETURN_IF_ERROR(jobs_.Warn(*job, request.notice()));
  std::erase_if(audited.epochs,
                [&](const auto& stats) { return stats.epoch() <= job->job().epoch(); });
  MUSTER_RETURN_IF_ERROR(jobs_.AddRecords(*job, audited.epochs, request));
  if (!audited.status.ok()) {
    MUSTER_RETURN_IF_ERROR(scheduler_.Fail(*job, audited.status.message()));
  } else if (request.has_error()) {
    MUSTER_RETURN_IF_ERROR(scheduler_.TakeError(*job, *job->FindSeat(seat.id()), request.error()));
  } else if (!request.checkpoint_error().empty()) {
    MUSTER_RETURN_IF_ERROR(
        jobs_.Warn(*job, "a checkpoint was not saved: " + request.checkpoint_error()));
  } else if (request.has_checkpoint()) {
    MUSTER_RETURN_IF_ERROR(KeepCheckpoint(*job, request.checkpoint()));
  } else if (request.has_tried()) {
    MUSTER_RETURN_IF_ERROR(scheduler_.TakeTried(*job, request.tried()));
  } else if (request.has_saved()) {
    job->generation.saved[seat.id()] = request.saved();
  } else if (request.has_result() && seat.generation() == job->job().generation()) {
    job->generation.results[seat.id()] = request.result();
  }
  if (audited.status.ok() && !request.has_timed() &&
      request.outcome_case() == v1::ReportRequest::OUTCOME_NOT_SET) {
    changed_.SignalAll();
  } else {
    Reconcile();
  }
  return v1::ReportResponse();
}

absl::Status Coordinator::KeepCheckpoint(ActiveJob& job, const v1::Checkpoint& checkpoint) {
  const auto before = job.job().checkpoints();
  // A member that was rank 0 before may deliver late.
  const bool newest =
      before.empty() || std::pair(checkpoint.step(), checkpoint.epoch()) >
                            std::pair(before.rbegin()->step(), before.rbegin()->epoch());
  std::string unwanted = checkpoint.digest();
  if (newest && checkpoint.epoch() <= job.job().epoch() && blobs_->Has(checkpoint.digest())) {
    MUSTER_RETURN_IF_ERROR(jobs_.AddCheckpoint(job, checkpoint));
    unwanted = job.job().checkpoints_size() > before.size() ? "" : before.begin()->digest();
  }
  blobs_->ReleaseClaim(checkpoint.digest());
  if (unwanted.empty()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const auto named, jobs_.Uses());
  if (!named.contains(unwanted)) blobs_->Remove(unwanted);
  return absl::OkStatus();
}

absl::StatusOr<v1::BeginAttemptResponse> Coordinator::BeginAttempt(
    const v1::BeginAttemptRequest& request) {
  const int generation = request.seat().generation();
  std::vector<v1::Checkpoint> checkpoints;
  {
    const MutexLock lock(mutex_);
    MUSTER_ASSIGN_OR_RETURN(const ActiveJob* job, JobOfGeneration(request.seat()));
    if (job->stored.attempt_generation() != generation) {
      checkpoints.assign(job->job().checkpoints().rbegin(), job->job().checkpoints().rend());
    }
  }
  auto sound = checkpoints.begin();
  for (; sound != checkpoints.end(); ++sound) {
    const absl::Status read = blobs_->Verify(sound->digest());
    if (read.ok()) break;
    if (!IsDamage(read)) return absl::UnavailableError(read.message());
  }

  const MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, JobOfGeneration(request.seat()));
  if (job->stored.attempt_generation() != generation) {
    MUSTER_RETURN_IF_ERROR(
        jobs_.BeginAttempt(*job, sound == checkpoints.end() ? v1::Checkpoint() : *sound));
    changed_.SignalAll();
  }
  v1::BeginAttemptResponse response;
  if (const v1::Checkpoint& start = job->stored.attempt_start(); !start.digest().empty()) {
    *response.mutable_checkpoint() = start;
  }
  return response;
}

absl::StatusOr<v1::SetKeyResponse> Coordinator::SetKey(const v1::SetKeyRequest& request) {
  const MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, JobOfGeneration(request.seat()));
  job->generation.keys[request.key()] = request.value();
  changed_.SignalAll();
  return v1::SetKeyResponse();
}

absl::StatusOr<v1::GetKeyResponse> Coordinator::GetKey(const v1::GetKeyRequest& request,
                                                       const Gone& gone) {
  const MutexLock lock(mutex_);
  absl::StatusOr<ActiveJob*> job;
  const auto settled = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    job = JobOfGeneration(request.seat());
    return !job.ok() || (*job)->generation.keys.contains(request.key());
  };
  MUSTER_RETURN_IF_ERROR(Await(settled, absl::InfiniteDuration(), gone));
  MUSTER_RETURN_IF_ERROR(job.status());
  v1::GetKeyResponse response;
  response.set_value((*job)->generation.keys.at(request.key()));
  return response;
}

absl::StatusOr<ActiveJob*> Coordinator::JobOf(const v1::Seat& seat) {
  ActiveJob* job = jobs_.FindActive(seat.job_id());
  if (job != nullptr && job->FindSeat(seat.id()) != nullptr) return job;
  return absl::AbortedError("the worker's seat is over");
}

absl::StatusOr<ActiveJob*> Coordinator::JobOfGeneration(const v1::Seat& seat) {
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, JobOf(seat));
  if (job->FindSeat(seat.id())->member() && job->job().generation() == seat.generation())
    return job;
  return absl::AbortedError("the worker's generation is over");
}

}  // namespace muster
