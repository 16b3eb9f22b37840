#include "report/job_history.h"

#include <algorithm>
#include <cmath>

#include "core/wire/accounts.h"

namespace muster {
namespace {

constexpr size_t kMostListed = 500;

void AddEpoch(const v1::EpochStats& stats, JobHistory& history) {
  const auto epoch = static_cast<double>(stats.epoch());
  history.train_loss.Add(epoch, stats.train_loss());
  if (stats.has_val_loss()) history.val_loss.Add(epoch, stats.val_loss());
  history.lr.Add(epoch, stats.lr());
  history.passes = stats.passes_completed();
  history.validation_samples = stats.validation().num_samples();

  const JobHistory::EpochRun run{stats.epoch(),       stats.epoch(),   stats.num_samples(),
                                 stats.batch_count(), stats.workers(), stats.ledger()};
  const auto use = [](const JobHistory::EpochRun& of) {
    return std::tuple(of.samples, of.batches, of.workers, of.ledger);
  };
  if (!history.epochs.empty() && use(history.epochs.back()) == use(run)) {
    history.epochs.back().last = run.last;
  } else {
    history.epochs.push_back(run);
  }

  // Estimate the totals from the epochs, until the coordinator's own replace them.
  v1::Finished& so_far = history.finished;
  so_far.set_epochs(stats.epoch());
  so_far.set_steps(stats.step());
  so_far.mutable_seconds()->set_fit(so_far.seconds().fit() + stats.seconds());
}

void Rewind(const v1::Rewound& rewound, JobHistory& history) {
  ++history.rewinds;
  for (Curve* curve : {&history.train_loss, &history.val_loss, &history.lr}) {
    curve->DropAfter(static_cast<double>(rewound.epoch()));
  }
  history.step_loss.DropAfter(static_cast<double>(rewound.step()));
  std::erase_if(history.epochs, [&](const auto& run) { return run.first > rewound.epoch(); });
  if (history.epochs.empty()) return;
  history.epochs.back().last = std::min(history.epochs.back().last, rewound.epoch());
}

void AddDevice(const v1::DeviceStats& stats, double time, JobHistory& history) {
  JobHistory::DeviceUse& use = history.device_use[{stats.stage(), stats.worker()}];
  JobHistory::DeviceCurves& curves = history.device_curves[stats.worker()];
  use.seconds += stats.seconds();
  const auto mean = [&](std::optional<double> before, double value) {
    return std::lerp(before.value_or(value), value,
                     use.seconds > 0 ? stats.seconds() / use.seconds : 1);
  };
  const auto draw = [&](Curve& curve, auto value) {
    curve.Add(time, static_cast<double>(value), stats.seconds());
  };
  use.cpu_percent = mean(use.cpu_percent, stats.cpu_percent());
  draw(curves.cpu_percent, stats.cpu_percent());
  use.peak_memory = std::max(use.peak_memory, stats.memory_bytes());
  draw(curves.memory_bytes, stats.memory_bytes());
  if (stats.has_gpu_percent()) {
    use.gpu_percent = mean(use.gpu_percent, stats.gpu_percent());
    draw(curves.gpu_percent, stats.gpu_percent());
  }
  if (stats.has_gpu_memory_bytes()) {
    use.peak_gpu_memory = std::max(use.peak_gpu_memory.value_or(0), stats.gpu_memory_bytes());
    draw(curves.gpu_memory_bytes, stats.gpu_memory_bytes());
  }
  if (stats.has_gpu_power_watts()) use.gpu_watts = mean(use.gpu_watts, stats.gpu_power_watts());
  if (stats.has_gpu_temperature_celsius()) {
    use.peak_celsius = std::max(use.peak_celsius.value_or(0), stats.gpu_temperature_celsius());
  }
}

void Resume(const v1::Resumed& resumed, JobHistory& history) {
  if (resumed.has_name()) history.name = resumed.name();
  history.before_resuming = std::exchange(history.finished, {});
  *history.finished.mutable_seconds() = history.before_resuming.seconds();
  history.previews.clear();
  history.waited_for.clear();
  history.checkpoints = history.regroups = history.rewinds = 0;
}

}  // namespace

void JobHistory::Add(const v1::Event& event) {
  if (event.has_submitted()) {
    job_id = event.job_id();
    name = event.submitted().name();
    submitted_at = event.time();
  }
  if (event.has_waiting()) waited_for = event.waiting().reason();
  if (event.has_placed()) placed = event.placed();
  if (event.has_started()) started = event.started();
  if (event.has_epoch()) AddEpoch(event.epoch(), *this);
  if (event.step().stage() == v1::STAGE_FIT) {
    step_loss.Add(static_cast<double>(event.step().step()), event.step().loss());
  }
  if (event.has_device()) AddDevice(event.device(), event.time() - submitted_at, *this);
  if (event.has_checkpoint()) ++checkpoints;
  if (event.has_regrouped()) ++regroups;
  if (event.has_rewound()) Rewind(event.rewound(), *this);
  if (event.has_resumed()) Resume(event.resumed(), *this);
  const bool change = event.has_regrouped() || event.has_rewound() || event.has_resumed();
  if (change && changes.size() < kMostListed) changes.push_back(event);
  if (event.has_notice() && notices.size() < kMostListed)
    notices.push_back(event.notice().message());
  if (event.has_trial()) trials[event.trial().trial()] = event.trial();
  if (event.has_preview()) previews.push_back(event.preview());
  if (event.has_finished()) finished = event.finished();
}

JobHistory JobHistory::SinceResumed() const {
  JobHistory since = *this;
  v1::Finished& times = since.finished;
  const v1::Finished& before = before_resuming;
  times.set_total_seconds(times.total_seconds() - before.total_seconds());
  times.set_epochs(times.epochs() - before.epochs());
  AddParts(before.seconds(), -1, *times.mutable_seconds());
  for (v1::WorkerAccount& account : *times.mutable_accounts()) {
    const auto old =
        std::ranges::find(before.accounts(), account.worker(), &v1::WorkerAccount::worker);
    if (old != before.accounts().end()) AddAccount(*old, -1, account);
  }
  return since;
}

double JobHistory::total_seconds() const {
  return std::max(finished.total_seconds(), SumOfParts(finished.seconds()));
}

double JobHistory::other_seconds() const {
  return total_seconds() - SumOfParts(finished.seconds());
}

void JobHistory::Update(const v1::Job& job) {
  if (job.has_so_far()) finished = job.so_far();
  results_storage = job.results_storage();
}

}  // namespace muster
