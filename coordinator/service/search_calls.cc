#include "coordinator/service/search_calls.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "coordinator/jobs/audit.h"
#include "coordinator/plan/auto_space.h"
#include "coordinator/plan/plan_trial.h"
#include "coordinator/plan/search_checkpoint.h"
#include "coordinator/scheduling/search_policy.h"
#include "core/base/status.h"
#include "core/wire/model_types.h"
#include "core/wire/search.h"

namespace muster {
namespace {

constexpr absl::Duration kWorkWait = absl::Seconds(1);
// A user's trial that has taken its process down this often is not tried again.
constexpr int kMostLosses = 3;
// The work that a slot is taken to do in a second, until one has shown its speed; see WorkOf.
constexpr double kModestSpeed = 1e10;

// Checks the samples of each epoch that a trial reports. It is slow, so it takes no lock.
absl::Status AuditTrial(const v1::JobPlan& search, const FetchBlob& fetch,
                        const v1::TrialReport& report) {
  const int folds = FoldsOf(search);
  if (report.folds_size() > folds + (search.has_refit() ? 1 : 0))
    return Invalid("it reports too many folds");
  for (int fold = 0; fold < report.folds_size(); ++fold) {
    const v1::JobPlan plan = fold < folds ? TrialPlan(search, report.order().spec(), fold)
                                          : RefitPlan(search, report.order().spec());
    MUSTER_RETURN_IF_ERROR(AuditReport(plan, fetch, report.folds(fold), {}).status);
  }
  return absl::OkStatus();
}

v1::Trial FailedTrial(const v1::TrialOrder& order, std::string_view error) {
  v1::Trial trial;
  trial.set_trial(order.trial());
  *trial.mutable_settings() = order.settings();
  trial.set_state(v1::TRIAL_STATE_FAILED);
  trial.set_error(error);
  return trial;
}

void StartClock(ActiveJob& job) {
  if (job.search->clock) return;
  job.search->clock.emplace();
  job.search->deadline = DeadlineOf(job);
}

double SpeedOf(const ActiveSearch& search, ActiveSearch::Slot slot) {
  if (const auto own = search.speeds.find(slot); own != search.speeds.end()) return own->second;
  if (search.speeds.empty()) return kModestSpeed;
  return std::ranges::min(search.speeds | std::views::values);
}

}  // namespace

absl::StatusOr<v1::NextTrialResponse> SearchCalls::NextTrial(const v1::NextTrialRequest& request,
                                                             const CallerGone& gone) {
  MUSTER_RETURN_IF_ERROR(HandIn(request));
  absl::StatusOr<v1::NextTrialResponse> response;
  {
    const MutexLock lock(state_.mutex);
    const auto answered = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex) {
      response = Dispatch(request);
      return !response.ok() || response->work_case() != v1::NextTrialResponse::WORK_NOT_SET;
    };
    MUSTER_RETURN_IF_ERROR(state_.Await(answered, kWorkWait, gone));
  }
  // A search goes on without a checkpoint. The coordinator warns of writes that fail.
  if (response.ok()) Checkpoint(request.seat(), response->has_conclusion()).IgnoreError();
  return response;
}

void SearchCalls::Tick() {
  for (ActiveJob& job : state_.jobs.active()) {
    if (!job.searches() || !state_.jobs.LoadSearch(job).ok()) continue;
    ActiveSearch& search = *job.search;
    if (job.closing() && !search.closed) search.closed.emplace();
    if (!job.stored.seats().empty()) {
      StartClock(job);
      continue;
    }
    search.seconds_before = search.elapsed();
    search.clock.reset();
  }
}

absl::StatusOr<ActiveJob*> SearchCalls::SearchOf(const v1::Seat& seat) {
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, state_.JobOf(seat));
  if (!job->searches()) return Invalid("the job is no search");
  MUSTER_RETURN_IF_ERROR(state_.jobs.LoadSearch(*job));
  StartClock(*job);
  return job;
}

absl::Status SearchCalls::Over(const absl::Status& ended) {
  MUSTER_RETURN_IF_ERROR(ended);
  state_.Reconcile();
  return absl::AbortedError("the search is over");
}

absl::Status SearchCalls::HandIn(const v1::NextTrialRequest& request) {
  if (request.done_case() == v1::NextTrialRequest::DONE_NOT_SET) return absl::OkStatus();
  std::shared_ptr<const v1::JobPlan> plan;
  {
    const MutexLock lock(state_.mutex);
    MUSTER_ASSIGN_OR_RETURN(const ActiveJob* job, SearchOf(request.seat()));
    plan = job->plan;
  }
  const v1::TrialReport& report = request.trial();
  const FetchBlob fetch = [this](const std::string& digest) { return state_.GetBlob(digest); };
  const absl::Status audit =
      request.has_result()
          ? AuditTest(*plan, request.result())
          : At(absl::StrCat("trial ", report.order().trial()), AuditTrial(*plan, fetch, report));

  const MutexLock lock(state_.mutex);
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, SearchOf(request.seat()));
  const std::string worker = job->FindSeat(request.seat().id())->worker();
  if (!audit.ok()) return Over(state_.scheduler.Fail(*job, audit.message()));
  if (request.has_error())
    return Over(
        state_.scheduler.Fail(*job, absl::StrCat("on worker ", worker, ", ", request.error())));
  if (request.has_result()) {
    v1::MemberResult result = request.result();
    result.mutable_finished()->set_state(job->stored.cancelling() ? v1::JOB_STATE_CANCELLED
                                                                  : v1::JOB_STATE_SUCCEEDED);
    result.mutable_finished()->set_workers(job->stored.seats_size());
    return Over(state_.scheduler.End(*job, result));
  }

  ActiveSearch& search = *job->search;
  const ActiveSearch::Slot slot(request.seat().id(), request.slot());
  v1::Trial trial = report.trial();
  trial.set_worker(request.slot() == 0 ? worker : absl::StrCat(worker, "/", request.slot()));
  if (trial.epochs() > 0) trial.set_ledger(v1::LEDGER_STATE_OK);
  if (IsAuto(plan->spec()) && trial.steps() > 0)
    search.speeds[slot] = WorkOf(*plan, report.order().spec(), trial.steps()) / trial.seconds();
  v1::WorkerAccount account = report.account();
  account.set_worker(trial.worker());
  // A call may be a repeat, and a new coordinator may have given its trial to another slot too.
  if (!search.trials.HasEnded(trial.trial()) && !search.unsettled_told)
    MUSTER_RETURN_IF_ERROR(AddTrial(*job, trial, account));
  if (trial.has_outcome()) state_.blobs->ReleaseClaim(trial.outcome());
  if (const auto own = search.running.find(slot);
      own != search.running.end() && own->second.order.trial().trial() == trial.trial()) {
    search.running.erase(own);
  }
  return absl::OkStatus();
}

absl::Status SearchCalls::AddTrial(ActiveJob& job, v1::Trial trial,
                                   const v1::WorkerAccount& account) {
  ActiveSearch& search = *job.search;
  if (trial.state() == v1::TRIAL_STATE_CUT && !search.closed) search.closed.emplace();
  trial.set_elapsed(search.elapsed());
  Trials trials = search.trials;
  const std::vector<v1::Trial> settled = trials.Add(std::move(trial));
  MUSTER_RETURN_IF_ERROR(state_.jobs.SetTrials(job, std::move(trials), settled, account));
  search.deadline = DeadlineOf(job);
  state_.changed.SignalAll();
  const std::string hopeless = WhyHopeless(search);
  return hopeless.empty() ? absl::OkStatus() : Over(state_.scheduler.Fail(job, hopeless));
}

absl::Status SearchCalls::ReleaseLostWork(ActiveJob& job, const v1::NextTrialRequest& request) {
  ActiveSearch& search = *job.search;
  const ActiveSearch::Slot asking(request.seat().id(), request.slot());
  while (true) {
    const auto lost = std::ranges::find_if(search.running, [&](const auto& entry) {
      return job.FindSeat(entry.first.first) == nullptr ||
             (entry.first == asking && entry.second.life != request.life());
    });
    if (lost == search.running.end()) return absl::OkStatus();
    const bool crashed = lost->first == asking || lost->second.lost;
    const v1::TrialOrder order = search.running.extract(lost).mapped().order.trial();
    if (!crashed || !IsUserModel(job.plan->spec()) || ++search.losses[order.trial()] < kMostLosses)
      continue;
    const std::string error = absl::StrCat("its process ended ", kMostLosses,
                                           " times, as by a crash or a lack of memory");
    if (order.trial() == 0) return Over(state_.scheduler.Fail(job, "making its model: " + error));
    MUSTER_RETURN_IF_ERROR(AddTrial(job, FailedTrial(order, error), {}));
  }
}

absl::StatusOr<v1::NextTrialResponse> SearchCalls::Dispatch(const v1::NextTrialRequest& request) {
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, SearchOf(request.seat()));
  if (job->stored.has_change()) {
    v1::Settled settled;
    settled.set_generation(job->job().generation());
    settled.set_step(job->job().step());
    settled.set_paused_seconds(0);
    MUSTER_RETURN_IF_ERROR(state_.jobs.RecordRegroup(*job, settled));
  }
  MUSTER_RETURN_IF_ERROR(ReleaseLostWork(*job, request));
  ActiveSearch& search = *job->search;
  const ActiveSearch::Slot slot(request.seat().id(), request.slot());
  // The answer to the slot's last call may have been lost.
  if (const auto own = search.running.find(slot); own != search.running.end())
    return own->second.order;

  if (job->closing() && !search.closed) search.closed.emplace();
  MUSTER_ASSIGN_OR_RETURN(v1::NextTrialResponse response, BeginTrial(*job, slot));
  if (!response.has_trial() && IsReadyToConclude(*job)) {
    MUSTER_ASSIGN_OR_RETURN(response, BeginConclusion(*job));
  }
  if (response.work_case() != v1::NextTrialResponse::WORK_NOT_SET)
    search.running[slot] = {request.life(), response};
  return response;
}

absl::StatusOr<v1::NextTrialResponse> SearchCalls::BeginTrial(ActiveJob& job,
                                                              ActiveSearch::Slot slot) {
  ActiveSearch& search = *job.search;
  while (const std::optional<int64_t> number = NextTrialOf(job)) {
    // However short its time, a search tries once.
    const bool first = *number == 1 && !job.stored.cancelling() && !search.unsettled_told;
    const std::optional<double> seconds = SecondsForTrial(job, *number);
    if (seconds == 0 && search.running.empty() && !search.closed) search.closed.emplace();
    if (!first && (search.closed || seconds == 0)) break;
    AutoTiming timing;
    if (seconds) timing = {*seconds * SpeedOf(search, slot), search.trials.Candidates()};

    v1::NextTrialResponse response;
    v1::TrialOrder& order = *response.mutable_trial();
    order.set_trial(*number);
    const Json settings = SettingsOf(*job.plan, *number, seconds ? &timing : nullptr);
    order.mutable_settings()->set_json(Dump(settings));
    absl::StatusOr<v1::JobSpec> spec = ResolveTrial(*job.plan, settings);
    if (!spec.ok()) {
      MUSTER_RETURN_IF_ERROR(AddTrial(job, FailedTrial(order, spec.status().message()), {}));
      continue;
    }
    *order.mutable_spec() = *std::move(spec);
    search.trials.SetBars(order);
    return response;
  }
  return v1::NextTrialResponse();
}

absl::StatusOr<v1::NextTrialResponse> SearchCalls::BeginConclusion(ActiveJob& job) {
  ActiveSearch& search = *job.search;
  const std::vector<v1::Trial> unsettled = search.trials.Unsettled();
  if (!search.unsettled_told)
    MUSTER_RETURN_IF_ERROR(state_.jobs.SetTrials(job, search.trials, unsettled, {}));
  search.unsettled_told = true;
  if (!search.closed) search.closed.emplace();
  const std::vector<v1::Trial> candidates = search.trials.Candidates();
  if (candidates.empty() && job.stored.cancelling()) {
    v1::MemberResult result;
    result.mutable_finished()->set_state(v1::JOB_STATE_CANCELLED);
    return Over(state_.scheduler.End(job, result));
  }
  if (candidates.empty()) return Over(state_.scheduler.Fail(job, WhyNoModel(search)));

  v1::NextTrialResponse response;
  v1::Conclusion& conclusion = *response.mutable_conclusion();
  conclusion.mutable_candidates()->Assign(candidates.begin(), candidates.end());
  for (const auto* trials : {&std::as_const(search.history), &unsettled}) {
    conclusion.set_trials(conclusion.trials() + std::ssize(*trials));
    for (const v1::Trial& trial : *trials) conclusion.set_steps(conclusion.steps() + trial.steps());
  }
  return response;
}

absl::Status SearchCalls::Checkpoint(const v1::Seat& seat, bool last) {
  v1::CheckpointHeader header;
  std::vector<std::string> outcomes;
  {
    const MutexLock lock(state_.mutex);
    MUSTER_ASSIGN_OR_RETURN(const ActiveJob* job, SearchOf(seat));
    ActiveSearch& search = *job->search;
    const v1::CheckpointSpec& every = job->plan->spec().train().checkpoint();
    const int64_t trials = search.trials.settled() - job->saved_step();
    const bool due =
        (every.has_seconds() && search.since_checkpoint.Seconds() >= every.seconds()) ||
        (every.has_steps() && trials >= every.steps());
    if (!last && (!due || trials == 0)) return absl::OkStatus();
    search.since_checkpoint.Lap();
    header.set_job_id(seat.job_id());
    *header.mutable_plan() = *job->plan;
    header.mutable_progress()->set_step(search.trials.settled());
    header.mutable_progress()->set_fit_seconds(search.elapsed());
    const v1::SearchProgress& budget = job->job().search();
    header.set_out_of_time(last && !job->stored.cancelling() &&
                           (!budget.has_trials() || search.trials.settled() != budget.trials()));
    header.mutable_trials()->Assign(search.history.begin(), search.history.end());
    for (const v1::Trial& trial : search.trials.kept()) outcomes.push_back(trial.outcome());
  }
  v1::Checkpoint checkpoint;
  checkpoint.set_step(header.trials_size());
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes,
                          EncodeSearchCheckpoint(std::move(header), outcomes, *state_.blobs));
  MUSTER_ASSIGN_OR_RETURN(*checkpoint.mutable_digest(), state_.blobs->Put(bytes));
  const MutexLock lock(state_.mutex);
  MUSTER_ASSIGN_OR_RETURN(ActiveJob * job, SearchOf(seat));
  return state_.KeepCheckpoint(*job, checkpoint);
}

}  // namespace muster
