#include "coordinator/job_table.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "coordinator/series/verdict.h"
#include "core/wire/logging.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

double UnixSeconds() { return static_cast<double>(absl::ToUnixMillis(absl::Now())) / 1000; }

void EndQueueStage(v1::StoredJob& stored) {
  if (stored.job().state() != v1::JOB_STATE_QUEUED) return;
  stored.mutable_seconds()->set_queue(std::max(0.0, UnixSeconds() - stored.job().submitted_at()));
}

void LogEvent(const v1::Event& event) {
  const Log log = Log().Job(event.job_id());
  if (event.has_submitted()) log.Info("submitted");
  if (event.has_waiting()) log.Info("waiting: " + event.waiting().reason());
  if (event.has_epoch()) log.Debug(absl::StrCat("finished epoch ", event.epoch().epoch()));
  for (int rank = 0; const std::string& worker : event.started().members()) {
    log.Worker(worker).Info(absl::StrCat("started as rank ", rank++));
  }
  if (event.finished().has_error()) {
    log.Warning("failed: " + event.finished().error());
  } else if (event.has_finished()) {
    log.Info(NameOf(event.finished().state()));
  }
}

}  // namespace

absl::StatusOr<JobTable> JobTable::Open(const std::filesystem::path& folder) {
  JobTable table;
  MUSTER_ASSIGN_OR_RETURN(table.store_, StateStore::Open(folder));
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> jobs, table.store_->Jobs());
  for (const v1::StoredJob& stored : jobs) {
    table.metrics_.Count(stored.job().state());
    if (IsOver(stored.job().state())) continue;
    MUSTER_ASSIGN_OR_RETURN(v1::JobPlan plan, table.store_->Plan(stored.job().job_id()));
    table.active_.push_back({stored, std::make_shared<v1::JobPlan>(std::move(plan))});
    if (stored.job().state() == v1::JOB_STATE_RUNNING) {
      table.active_.back().group.broken = "the coordinator stopped while the job was running";
    }
  }
  return table;
}

JobTable::Active* JobTable::FindActive(const std::string& job_id) {
  const auto found = std::ranges::find_if(
      active_, [&](const Active& active) { return active.job().job_id() == job_id; });
  return found == active_.end() ? nullptr : &*found;
}

v1::Job JobTable::WithProgress(v1::Job job) {
  if (const Active* active = IsOver(job.state()) ? nullptr : FindActive(job.job_id())) {
    job.set_step(std::max(job.step(), active->group.step));
  }
  return job;
}

absl::StatusOr<v1::Job> JobTable::Find(const std::string& prefix) {
  if (prefix.empty()) return Invalid("the job id is empty");
  if (const Active* active = FindActive(prefix)) return WithProgress(active->job());
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> jobs, store_->Jobs(prefix));
  if (jobs.empty()) return absl::NotFoundError("there is no job \"" + prefix + "\"");
  if (jobs.size() > 1) {
    return Invalid("\"", prefix, "\" begins ", jobs.size(), " job ids, such as ",
                   jobs[0].job().job_id(), " and ", jobs[1].job().job_id(), "; give more of it");
  }
  return WithProgress(jobs.front().job());
}

absl::StatusOr<std::vector<v1::Job>> JobTable::List() {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> stored, store_->Jobs());
  std::vector<v1::Job> jobs;
  jobs.reserve(stored.size());
  for (const v1::StoredJob& job : stored) jobs.push_back(WithProgress(job.job()));
  return jobs;
}

absl::StatusOr<std::string> JobTable::NewId() {
  // No look-alikes, and a letter first, so that nothing takes an id for a number.
  constexpr std::string_view kSymbols = "abcdefghjkmnpqrstuvwxyz23456789";
  while (true) {
    std::string id(1, kSymbols[absl::Uniform<size_t>(random_, 0, kSymbols.find('2'))]);
    while (id.size() < 6) id += kSymbols[absl::Uniform<size_t>(random_, 0, kSymbols.size())];
    MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> namesakes, store_->Jobs(id));
    if (namesakes.empty()) return id;
  }
}

absl::StatusOr<v1::Job> JobTable::Add(const std::string& request_id, const PreparedJob& prepared,
                                      const v1::StageSeconds& seconds) {
  v1::StoredJob next;
  *next.mutable_seconds() = seconds;
  v1::Job& job = *next.mutable_job();
  MUSTER_ASSIGN_OR_RETURN(*job.mutable_job_id(), NewId());
  job.set_name(prepared.plan.spec().name());
  job.set_kind(prepared.plan.kind());
  job.set_state(v1::JOB_STATE_QUEUED);
  job.set_submitted_at(UnixSeconds());
  const v1::JobPlan& plan = prepared.plan;
  if (plan.kind() == v1::JOB_KIND_TRAIN) {
    job.set_epochs(StepsOf(plan).epochs());
    job.set_steps(StepsOf(plan).steps());
  }
  for (const v1::Split* split : {&plan.train(), &plan.validation(), &plan.test()}) {
    if (!split->dataset().empty()) next.add_uses(split->dataset());
    if (!split->selection().empty()) next.add_uses(split->selection());
    if (!split->series().empty()) next.add_uses(split->series());
  }
  // A forecast's splits have datasets of their own.
  const v1::DataSpec& data = plan.spec().data();
  for (const v1::DataPart* part : {&data.train(), &data.validation(), &data.test()}) {
    if (plan.has_series() && part->has_dataset()) next.add_uses(part->dataset());
  }
  if (!plan.weights().empty()) next.add_uses(plan.weights());

  std::vector<v1::Event> events(1);
  events[0].mutable_submitted()->set_name(job.name());
  for (const std::string& notice : prepared.notices) {
    events.emplace_back().mutable_notice()->set_message(notice);
  }
  Active active{.plan = std::make_shared<v1::JobPlan>(plan), .pins = prepared.pins};
  const StateStore::Submission submission{request_id, prepared.plan};
  MUSTER_RETURN_IF_ERROR(Commit(active, std::move(next), std::move(events), &submission));
  return active_.emplace_back(std::move(active)).job();
}

absl::Status JobTable::Wait(Active& job, const std::string& reason) {
  if (job.job().reason() == reason) return absl::OkStatus();
  v1::StoredJob next = job.stored;
  next.mutable_job()->set_reason(reason);
  v1::Event event;
  event.mutable_waiting()->set_reason(reason);
  return Commit(job, std::move(next), {event});
}

absl::Status JobTable::Start(Active& job, const std::vector<std::string>& workers) {
  v1::StoredJob next = job.stored;
  EndQueueStage(next);
  v1::Job& running = *next.mutable_job();
  running.set_state(v1::JOB_STATE_RUNNING);
  running.clear_reason();
  running.set_attempt(running.attempt() + 1);
  running.set_generation(running.generation() + 1);
  running.mutable_workers()->Assign(workers.begin(), workers.end());

  v1::Event event;
  v1::Started& started = *event.mutable_started();
  started.set_workers(running.workers_size());
  *started.mutable_members() = running.workers();
  started.set_engine(job.plan->spec().resources().engine());
  started.set_device(job.plan->spec().resources().device());
  started.set_kind(running.kind());
  const bool trains = running.kind() == v1::JOB_KIND_TRAIN;
  started.set_num_samples((trains ? job.plan->train() : job.plan->test()).ledger().count());
  started.set_epochs(running.epochs());
  started.set_steps(running.steps());
  const v1::Schema& schema = job.plan->schema();
  started.set_task(job.plan->spec().data().task());
  started.set_features(schema.features_size());
  if (!schema.target().categories().empty()) started.set_classes(schema.target().categories_size());
  if (job.plan->has_series()) *started.mutable_series() = job.plan->series();
  return Commit(job, std::move(next), {event});
}

absl::Status JobTable::AddEpochs(Active& job, std::span<const v1::EpochStats> epochs) {
  if (epochs.empty()) return absl::OkStatus();
  v1::StoredJob next = job.stored;
  std::vector<v1::Event> events;
  for (const v1::EpochStats& stats : epochs) {
    *events.emplace_back().mutable_epoch() = stats;
    next.mutable_seconds()->set_fit(next.seconds().fit() + stats.seconds());
  }
  const v1::EpochStats& last = epochs.back();
  next.mutable_job()->set_epoch(last.epoch());
  next.mutable_job()->set_step(last.step());
  next.mutable_job()->set_train_loss(last.train_loss());
  if (last.has_val_loss()) next.mutable_job()->set_val_loss(last.val_loss());
  return Commit(job, std::move(next), std::move(events));
}

absl::Status JobTable::Finish(Active& job, v1::MemberResult result) {
  v1::Finished& finished = *result.mutable_finished();
  v1::StoredJob next = job.stored;
  EndQueueStage(next);
  // The workers' own preparing adds to the coordinator's; their other times replace its estimates.
  const double prepare = next.seconds().prepare() + finished.seconds().prepare();
  next.mutable_seconds()->MergeFrom(finished.seconds());
  next.mutable_seconds()->set_prepare(prepare);

  v1::Job& over = *next.mutable_job();
  over.set_step(std::max(over.step(), job.group.step));
  *finished.mutable_seconds() = next.seconds();
  finished.set_steps(over.step());
  finished.set_epochs(over.epoch());
  over.set_state(finished.state());
  over.clear_reason();
  if (finished.has_error()) over.set_reason(finished.error());
  *over.mutable_result() = finished;
  *over.mutable_artifacts() = result.artifacts();
  *over.mutable_predictions() = result.predictions();
  for (const v1::Artifact& artifact : result.artifacts()) next.add_uses(artifact.digest());
  next.mutable_uses()->MergeFrom(result.predictions());

  std::vector<v1::Event> events;
  for (const std::string& notice : LossesToBaselines(finished)) {
    events.emplace_back().mutable_notice()->set_message(notice);
  }
  *events.emplace_back().mutable_finished() = std::move(finished);
  MUSTER_RETURN_IF_ERROR(Commit(job, std::move(next), std::move(events)));
  active_.remove_if([&job](const Active& active) { return &active == &job; });
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> JobTable::Remove(const std::string& job_id) {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> jobs, store_->Jobs(job_id));
  MUSTER_RETURN_IF_ERROR(store_->Delete(job_id));
  metrics_.Forget(jobs.at(0).job());
  Log().Job(job_id).Info("removed");
  return std::vector(jobs[0].uses().begin(), jobs[0].uses().end());
}

absl::StatusOr<absl::flat_hash_set<std::string>> JobTable::Uses() {
  MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> jobs, store_->Jobs());
  absl::flat_hash_set<std::string> uses;
  for (const v1::StoredJob& job : jobs) uses.insert(job.uses().begin(), job.uses().end());
  return uses;
}

absl::Status JobTable::Commit(Active& job, v1::StoredJob next, std::vector<v1::Event> events,
                              const StateStore::Submission* submission) {
  const double now = UnixSeconds();
  for (v1::Event& event : events) {
    next.set_last_seq(next.last_seq() + 1);
    event.set_job_id(next.job().job_id());
    event.set_seq(next.last_seq());
    event.set_time(now);
  }
  MUSTER_RETURN_IF_ERROR(store_->Save(next, events, submission));
  metrics_.Observe(job.stored, next, events);
  std::ranges::for_each(events, LogEvent);
  job.stored = std::move(next);
  return absl::OkStatus();
}

}  // namespace muster
