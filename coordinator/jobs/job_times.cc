#include "coordinator/jobs/job_times.h"

#include <algorithm>
#include <utility>

#include "core/wire/accounts.h"

namespace muster {

void AddAccountDelta(const std::string& worker, const v1::WorkerAccount& before,
                     const v1::WorkerAccount& after, v1::StoredJob& job) {
  const auto found = std::ranges::find(*job.mutable_accounts(), worker, &v1::WorkerAccount::worker);
  v1::WorkerAccount& sum = found == job.mutable_accounts()->end() ? *job.add_accounts() : *found;
  sum.set_worker(worker);
  AddAccount(after, 1, sum);
  AddAccount(before, -1, sum);
}

std::vector<v1::Event> ApplyMeasured(const v1::Measured& measured, uint64_t seat,
                                     v1::StoredJob& job) {
  std::vector<v1::Event> events;
  const auto own = std::ranges::find(*job.mutable_seats(), seat, &v1::StoredSeat::id);
  if (own == job.mutable_seats()->end() || measured.number() <= own->measured().number()) {
    return events;
  }
  v1::Measured& last = *own->mutable_measured();
  last.set_number(measured.number());
  job.set_dropped_records(job.dropped_records() + measured.dropped());
  if (measured.has_account()) {
    AddAccountDelta(own->worker(), last.account(), measured.account(), job);
    const double validated = measured.validate_seconds() - last.validate_seconds();
    if (own == job.mutable_seats()->begin() && validated > 0) {
      job.mutable_seconds()->set_validate(job.seconds().validate() + validated);
    }
    *last.mutable_account() = measured.account();
    last.set_validate_seconds(measured.validate_seconds());
  }
  for (const v1::StepStats& stats : measured.steps()) {
    const bool of_group = stats.stage() == v1::STAGE_FIT;
    if (of_group && stats.step() <= job.logged_step()) continue;
    if (of_group) job.set_logged_step(stats.step());
    v1::StepStats& step = *events.emplace_back().mutable_step() = stats;
    if (!of_group) step.set_worker(own->worker());
  }
  for (const v1::DeviceStats& stats : measured.devices()) {
    (*events.emplace_back().mutable_device() = stats).set_worker(own->worker());
  }
  return events;
}

v1::Finished TimesOf(const v1::StoredJob& job, const v1::StageSeconds& reported, double now) {
  v1::Finished times;
  v1::StageSeconds& seconds = *times.mutable_seconds() = job.seconds();
  if (job.job().state() == v1::JOB_STATE_QUEUED) {
    seconds.set_queue(seconds.queue() + std::max(0.0, now - job.queued_at()));
  }
  // The stored `fit` has only whole epochs.
  for (const v1::WorkerAccount& account : job.accounts()) {
    seconds.set_fit(std::max(seconds.fit(), account.seconds()));
  }
  // The workers' time to prepare adds to the coordinator's; their other times replace its
  // estimates.
  seconds.MergeFrom(reported);
  seconds.set_prepare(job.seconds().prepare() + reported.prepare());

  const double running = job.begun_at() > 0 ? now - job.begun_at() : 0;
  times.set_total_seconds(std::max(job.earlier_seconds() + running, SumOfParts(seconds)));
  *times.mutable_accounts() = job.accounts();
  *times.mutable_state_storage() = job.state_storage();
  if (job.dropped_records() > 0) times.set_dropped_records(job.dropped_records());
  return times;
}

void OrderByEpoch(std::vector<v1::Event>& events) {
  std::ranges::stable_sort(events, {}, [](const v1::Event& event) {
    if (event.has_epoch()) return std::pair(event.epoch().epoch(), 1);
    return std::pair(event.step().has_epoch() ? event.step().epoch() : INT64_MAX, 0);
  });
}

}  // namespace muster
