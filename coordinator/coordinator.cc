#include "coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "coordinator/audit.h"
#include "coordinator/placement.h"
#include "coordinator/prepare/prepare.h"
#include "core/stopwatch.h"
#include "core/wire/logging.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

constexpr absl::Duration kHeartbeatWait = absl::Milliseconds(250);
constexpr absl::Duration kLeavingGrace = absl::Milliseconds(750);
constexpr absl::Duration kGonePoll = absl::Milliseconds(50);
constexpr int64_t kEventsPerMessage = 1000;

v1::Group GroupOf(const v1::Job& job) {
  v1::Group group;
  group.set_job_id(job.job_id());
  group.set_attempt(job.attempt());
  group.set_generation(job.generation());
  return group;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const std::filesystem::path& folder,
                                                               const StorageOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(JobTable jobs, JobTable::Open(folder));
  MUSTER_ASSIGN_OR_RETURN(auto blobs, BlobStore::Open(folder / "blobs"));
  MUSTER_ASSIGN_OR_RETURN(auto datasets, DatasetStore::Open(folder / "datasets", options));
  for (Active& job : jobs.active()) {
    for (const std::string& digest : job.stored.uses()) job.pins.push_back(datasets->Hold(digest));
  }
  std::unique_ptr<Coordinator> coordinator(
      new Coordinator(std::move(blobs), std::move(datasets), std::move(jobs)));
  coordinator->Tick(absl::ZeroDuration());
  return coordinator;
}

absl::StatusOr<std::string> Coordinator::GetBlob(const std::string& digest) {
  absl::StatusOr<std::string> manifest = datasets_->Manifest(digest);
  if (absl::IsNotFound(manifest.status())) return blobs_->Get(digest);
  return manifest;
}

absl::StatusOr<v1::SubmitJobResponse> Coordinator::SubmitJob(const v1::SubmitJobRequest& request,
                                                             const Gone& gone) {
  if (request.request_id().empty() && !request.dry_run()) return Invalid("request_id is required");
  const Stopwatch preparing;
  // Preparing stops if the client goes, because nobody would learn the job's id.
  MUSTER_ASSIGN_OR_RETURN(const PreparedJob prepared, PrepareJob(request, *datasets_, gone));
  v1::SubmitJobResponse response;
  *response.mutable_spec() = prepared.plan.spec();
  response.mutable_notices()->Assign(prepared.notices.begin(), prepared.notices.end());
  if (request.dry_run()) return response;

  std::vector<std::string> claimed;
  for (const std::string& blob : prepared.blobs) {
    MUSTER_ASSIGN_OR_RETURN(claimed.emplace_back(), blobs_->Put(blob));
  }
  v1::StageSeconds seconds;
  seconds.set_ingest(request.ingest_seconds());
  seconds.set_prepare(preparing.Seconds());
  const absl::MutexLock lock(mutex_);
  if (request.has_model() && !blobs_->Has(claimed.emplace_back(request.model().weights()))) {
    return absl::NotFoundError("the coordinator does not hold the model's weights");
  }
  MUSTER_ASSIGN_OR_RETURN(const auto earlier, jobs_.store().JobOfRequest(request.request_id()));
  MUSTER_ASSIGN_OR_RETURN(
      const v1::Job job,
      earlier ? earlier->job() : jobs_.Add(request.request_id(), prepared, seconds));
  for (const std::string& digest : claimed) blobs_->Settle(digest);
  Reconcile();
  MUSTER_ASSIGN_OR_RETURN(*response.mutable_job(), jobs_.Find(job.job_id()));
  return response;
}

absl::StatusOr<v1::ListJobsResponse> Coordinator::ListJobs() {
  const absl::MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, jobs_.List());
  v1::ListJobsResponse response;
  response.mutable_jobs()->Assign(jobs.begin(), jobs.end());
  return response;
}

absl::StatusOr<v1::GetJobResponse> Coordinator::GetJob(const v1::GetJobRequest& request) {
  const absl::MutexLock lock(mutex_);
  v1::GetJobResponse response;
  MUSTER_ASSIGN_OR_RETURN(*response.mutable_job(), jobs_.Find(request.job_id()));
  return response;
}

absl::StatusOr<v1::CancelJobResponse> Coordinator::CancelJob(const v1::CancelJobRequest& request) {
  const absl::MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Find(request.job_id()));
  if (Active* active = jobs_.FindActive(job.job_id())) {
    v1::MemberResult result;
    result.mutable_finished()->set_state(v1::JOB_STATE_CANCELLED);
    MUSTER_RETURN_IF_ERROR(jobs_.Finish(*active, result));
    Reconcile();
  }
  v1::CancelJobResponse response;
  MUSTER_ASSIGN_OR_RETURN(*response.mutable_job(), jobs_.Find(job.job_id()));
  return response;
}

absl::StatusOr<v1::RemoveJobResponse> Coordinator::RemoveJob(const v1::RemoveJobRequest& request) {
  const absl::MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Find(request.job_id()));
  if (!IsOver(job.state())) {
    return Invalid("job ", job.job_id(), " is still ", NameOf(job.state()),
                   "; run \"muster cancel ", job.job_id(), "\" first");
  }
  MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> released, jobs_.Remove(job.job_id()));
  MUSTER_ASSIGN_OR_RETURN(const auto named, jobs_.Uses());
  int64_t freed = blobs_->Sweep(named, absl::Now());
  for (const std::string& digest : released) {
    if (!named.contains(digest)) freed += datasets_->Remove(digest);
  }
  v1::RemoveJobResponse response;
  response.set_job_id(job.job_id());
  response.set_freed_bytes(freed);
  return response;
}

absl::Status Coordinator::ReadEvents(
    const v1::ReadEventsRequest& request, const Gone& gone,
    const std::function<bool(const v1::ReadEventsResponse&)>& send) {
  std::string job_id = request.job_id();
  int64_t cursor = request.after();
  v1::ReadEventsResponse response;
  response.set_step(
      -1);  // So that the first answer comes at once, and shows that the call is good.
  for (bool more = true; more;) {
    {
      const absl::MutexLock lock(mutex_);
      const auto has_news = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        const Active* job = jobs_.FindActive(job_id);
        return !request.follow() || job == nullptr || job->stored.last_seq() > cursor ||
               job->group.step > response.step();
      };
      MUSTER_RETURN_IF_ERROR(Await(has_news, absl::InfiniteDuration(), gone));
      MUSTER_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Find(job_id));
      job_id = job.job_id();
      MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::Event> events,
                              jobs_.store().Events(job_id, cursor, kEventsPerMessage));
      if (!events.empty()) cursor = events.back().seq();
      response.mutable_events()->Assign(events.begin(), events.end());
      response.set_step(job.step());
      more = events.size() == kEventsPerMessage || (request.follow() && !IsOver(job.state()));
    }
    if (!send(response)) return absl::CancelledError("the client went away");
  }
  return absl::OkStatus();
}

v1::ListWorkersResponse Coordinator::ListWorkers() {
  const absl::MutexLock lock(mutex_);
  v1::ListWorkersResponse response;
  for (const Roster::Worker& worker : roster_.workers()) {
    v1::Worker& out = *response.add_workers();
    out.set_worker(worker.name);
    out.set_device(worker.device);
    out.set_threads(worker.threads);
    out.set_state(worker.job_id.empty() ? v1::WORKER_STATE_IDLE : v1::WORKER_STATE_BUSY);
    if (!worker.job_id.empty()) out.set_job_id(worker.job_id);
  }
  return response;
}

absl::StatusOr<v1::RegisterResponse> Coordinator::Register(const v1::RegisterRequest& request) {
  if (request.host().empty() || request.threads() < 1) {
    return Invalid("a worker needs a host name and at least one thread");
  }
  const absl::MutexLock lock(mutex_);
  const Roster::Worker& worker = roster_.Add(request);
  v1::RegisterResponse response;
  response.set_worker(worker.name);
  response.set_token(worker.token);
  Reconcile();
  return response;
}

absl::StatusOr<v1::HeartbeatResponse> Coordinator::Heartbeat(const v1::HeartbeatRequest& request,
                                                             const Gone& gone) {
  const absl::MutexLock lock(mutex_);
  Roster::Worker* worker = roster_.Find(request.token());
  if (worker == nullptr) return absl::NotFoundError("the coordinator does not know this worker");
  worker->silence = absl::ZeroDuration();
  if (IsLeaving(*worker) && request.group().job_id().empty()) {
    worker->job_id.clear();
    Reconcile();
  }
  if (const absl::StatusOr<Member> member = FindMember(request.token(), request.group());
      member.ok()) {
    member->job->group.step = std::max(member->job->group.step, request.step());
  }

  v1::HeartbeatResponse response;
  const auto differs = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    response = Assignment(request.token());
    return !SameGroup(response.assignment().group(), request.group());
  };
  const absl::Status waited = Await(differs, kHeartbeatWait, gone);
  if (absl::IsCancelled(waited)) Drop(request.token(), "its connection closed");
  MUSTER_RETURN_IF_ERROR(waited);
  if (differs() && response.has_assignment()) {
    *response.mutable_assignment()->mutable_plan() =
        *jobs_.FindActive(response.assignment().group().job_id())->plan;
  }
  return response;
}

absl::StatusOr<v1::ReportResponse> Coordinator::Report(const v1::ReportRequest& request) {
  std::shared_ptr<const v1::JobPlan> plan;
  int64_t published = 0;
  {
    const absl::MutexLock lock(mutex_);
    MUSTER_ASSIGN_OR_RETURN(const Member member, FindMember(request.token(), request.group()));
    plan = member.job->plan;
    published = member.job->job().epoch();
  }
  const FetchBlob fetch = [this](const std::string& digest) { return GetBlob(digest); };
  Audited audited = AuditReport(*plan, fetch, request, published);  // It may take a while.

  const absl::MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(const Member member, FindMember(request.token(), request.group()));
  Active& job = *member.job;
  std::erase_if(audited.epochs,
                [&](const auto& stats) { return stats.epoch() <= job.job().epoch(); });
  for (v1::EpochStats& stats : audited.epochs) stats.set_workers(job.job().workers_size());
  MUSTER_RETURN_IF_ERROR(jobs_.AddEpochs(job, audited.epochs));
  job.group.reached_last_epoch |= audited.reached_last_epoch;
  if (!audited.verdict.ok()) {
    MUSTER_RETURN_IF_ERROR(Fail(job, audited.verdict.message()));
  } else if (request.has_error()) {
    MUSTER_RETURN_IF_ERROR(Fail(
        job, absl::StrCat("on worker ", job.job().workers(member.rank), ", ", request.error())));
  } else if (request.has_result()) {
    job.group.results[member.rank] = request.result();
  }
  Reconcile();
  return v1::ReportResponse();
}

absl::StatusOr<v1::SetKeyResponse> Coordinator::SetKey(const v1::SetKeyRequest& request) {
  const absl::MutexLock lock(mutex_);
  MUSTER_ASSIGN_OR_RETURN(const Member member, FindMember(request.token(), request.group()));
  member.job->group.keys[request.key()] = request.value();
  changed_.SignalAll();
  return v1::SetKeyResponse();
}

absl::StatusOr<v1::GetKeyResponse> Coordinator::GetKey(const v1::GetKeyRequest& request,
                                                       const Gone& gone) {
  const absl::MutexLock lock(mutex_);
  absl::StatusOr<Member> member;
  const auto settled = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    member = FindMember(request.token(), request.group());
    return !member.ok() || member->job->group.keys.contains(request.key());
  };
  MUSTER_RETURN_IF_ERROR(Await(settled, absl::InfiniteDuration(), gone));
  MUSTER_RETURN_IF_ERROR(member.status());
  v1::GetKeyResponse response;
  response.set_value(member->job->group.keys.at(request.key()));
  return response;
}

void Coordinator::Tick(absl::Duration elapsed) {
  datasets_->Sweep();
  const absl::MutexLock lock(mutex_);
  std::vector<uint64_t> silent;
  for (Roster::Worker& worker : roster_.workers()) {
    worker.silence += elapsed;
    if (worker.silence > kWorkerTimeout) silent.push_back(worker.token);
  }
  for (const uint64_t token : silent) {
    Drop(token, absl::StrCat("it was silent for ", absl::FormatDuration(kWorkerTimeout)));
  }
  Reconcile();
}

void Coordinator::Stop() {
  const absl::MutexLock lock(mutex_);
  stopping_ = true;
  changed_.SignalAll();
}

std::vector<Metric> Coordinator::CollectMetrics() {
  const absl::MutexLock lock(mutex_);
  std::vector<Metric> metrics = jobs_.metrics().Collect();
  const auto idle = std::ranges::count(roster_.workers(), "", &Roster::Worker::job_id);
  metrics.push_back({"muster_workers",
                     "Live workers.",
                     {{.value = static_cast<double>(roster_.workers().size())}}});
  metrics.push_back({"muster_idle_workers",
                     "Live workers without a job.",
                     {{.value = static_cast<double>(idle)}}});
  metrics.push_back({"muster_dataset_bytes",
                     "The size of the stored datasets, and of those that are arriving.",
                     {{.value = static_cast<double>(datasets_->bytes())}}});
  return metrics;
}

absl::Status Coordinator::Await(const std::function<bool()>& ready, absl::Duration limit,
                                const Gone& gone) {
  const Stopwatch waited;
  while (!stopping_) {
    if (gone()) return absl::CancelledError("the caller went away");
    if (ready() || absl::Seconds(waited.Seconds()) >= limit) return absl::OkStatus();
    changed_.WaitWithTimeout(&mutex_, kGonePoll);
  }
  return absl::UnavailableError("the coordinator is shutting down");
}

absl::StatusOr<Coordinator::Member> Coordinator::FindMember(uint64_t token,
                                                            const v1::Group& group) {
  if (Active* job = jobs_.FindActive(group.job_id());
      job != nullptr && SameGroup(GroupOf(job->job()), group)) {
    const std::vector<uint64_t>& members = job->group.members;
    if (const auto found = std::ranges::find(members, token); found != members.end()) {
      return Member{job, static_cast<int>(found - members.begin())};
    }
  }
  return absl::AbortedError("the worker's group is over");
}

v1::HeartbeatResponse Coordinator::Assignment(uint64_t token) {
  v1::HeartbeatResponse response;
  const Roster::Worker* worker = roster_.Find(token);
  if (const Active* job = worker == nullptr ? nullptr : jobs_.FindActive(worker->job_id)) {
    const std::vector<uint64_t>& members = job->group.members;
    v1::Assignment& assignment = *response.mutable_assignment();
    *assignment.mutable_group() = GroupOf(job->job());
    assignment.set_rank(static_cast<int>(std::ranges::find(members, token) - members.begin()));
    assignment.set_size(static_cast<int>(members.size()));
  }
  return response;
}

// Ends a job whose members have all sent their results.
absl::Status Coordinator::Conclude(Active& job) {
  if (job.plan->kind() == v1::JOB_KIND_TRAIN && !job.group.reached_last_epoch) {
    return Fail(job, "the record of the last epoch is missing");
  }
  v1::MemberResult all = job.group.results.at(0);
  v1::Finished& finished = *all.mutable_finished();
  for (const auto& [rank, result] : job.group.results) {
    if (result.finished().weights_sha256() != finished.weights_sha256()) {
      return Fail(job, absl::StrCat("workers ", job.job().workers(0), " and ",
                                    job.job().workers(rank), " ended with different weights"));
    }
    if (rank > 0) all.mutable_predictions()->MergeFrom(result.predictions());
    if (result.finished().data_wait_seconds() > finished.data_wait_seconds()) {
      finished.set_data_wait_seconds(result.finished().data_wait_seconds());
    }
  }
  finished.set_state(v1::JOB_STATE_SUCCEEDED);
  MUSTER_RETURN_IF_ERROR(jobs_.Finish(job, all));
  for (const v1::Artifact& artifact : all.artifacts()) blobs_->Settle(artifact.digest());
  for (const std::string& digest : all.predictions()) blobs_->Settle(digest);
  return absl::OkStatus();
}

absl::Status Coordinator::Fail(Active& job, std::string_view error) {
  v1::MemberResult result;
  result.mutable_finished()->set_state(v1::JOB_STATE_FAILED);
  result.mutable_finished()->set_error(error);
  return jobs_.Finish(job, result);
}

void Coordinator::Drop(uint64_t token, std::string_view why) {
  const Roster::Worker* worker = roster_.Find(token);
  if (worker == nullptr) return;
  Log().Worker(worker->name).Warning(absl::StrCat("lost: ", why));
  if (Active* job = jobs_.FindActive(worker->job_id)) {
    // A member that has sent its result is no longer needed.
    const int rank = Assignment(token).assignment().rank();
    if (!job->group.results.contains(rank) && !job->group.broken) {
      job->group.broken = absl::StrCat("worker ", worker->name, " was lost: ", why);
    }
  }
  roster_.Remove(token);
  Reconcile();
}

void Coordinator::Reconcile() {
  absl::Status status = EndSettledJobs();
  status.Update(StartQueuedJobs());
  if (!status.ok()) Log().Error(status.message());
  changed_.SignalAll();
}

absl::Status Coordinator::EndSettledJobs() {
  for (auto next = jobs_.active().begin(); next != jobs_.active().end();) {
    Active& job = *next++;
    if (job.group.broken) {
      MUSTER_RETURN_IF_ERROR(Fail(job, *job.group.broken));
    } else if (!job.group.results.empty() && job.group.results.size() == job.group.members.size()) {
      MUSTER_RETURN_IF_ERROR(Conclude(job));
    }
  }
  return absl::OkStatus();
}

bool Coordinator::IsLeaving(const Roster::Worker& worker) {
  return !worker.job_id.empty() && jobs_.FindActive(worker.job_id) == nullptr;
}

absl::Status Coordinator::StartQueuedJobs() {
  // A group's members come free milliseconds apart, and an elastic job should get them all.
  for (const Roster::Worker& worker : roster_.workers()) {
    if (IsLeaving(worker) && worker.silence < kLeavingGrace) return absl::OkStatus();
  }
  std::vector<Active*> queue;
  std::vector<Demand> demands;
  for (Active& job : jobs_.active()) {
    if (job.job().state() != v1::JOB_STATE_QUEUED) continue;
    const v1::ResourceSpec& resources = job.plan->spec().resources();
    queue.push_back(&job);
    demands.push_back({resources.workers().min(), resources.workers().max(), resources.threads()});
  }
  std::vector<Roster::Worker>& workers = roster_.workers();
  std::vector<Offer> offers;
  offers.reserve(workers.size());
  for (const Roster::Worker& worker : workers)
    offers.push_back({worker.threads, worker.job_id.empty()});

  for (size_t j = 0; const Placement& placement : PlaceJobs(demands, offers)) {
    Active& job = *queue[j++];
    if (placement.members.empty()) {
      MUSTER_RETURN_IF_ERROR(jobs_.Wait(job, placement.reason));
      continue;
    }
    std::vector<std::string> names;
    names.reserve(placement.members.size());
    for (const size_t w : placement.members) names.push_back(workers[w].name);
    MUSTER_RETURN_IF_ERROR(jobs_.Start(job, names));
    for (const size_t w : placement.members) {
      workers[w].job_id = job.job().job_id();
      job.group.members.push_back(workers[w].token);
    }
  }
  return absl::OkStatus();
}

}  // namespace muster
