#include "coordinator/jobs/job_metrics.h"

#include <algorithm>

#include "core/rpc/device_metrics.h"
#include "core/wire/accounts.h"
#include "core/wire/messages.h"

namespace muster {

void JobMetrics::Observe(const v1::StoredJob& before, const v1::StoredJob& after,
                         std::span<const v1::Event> events) {
  if (before.has_job()) --jobs_[before.job().state()];
  ++jobs_[after.job().state()];

  const auto* reflection = v1::StageSeconds::GetReflection();
  for (int i = 0; i < v1::StageSeconds::descriptor()->field_count(); ++i) {
    const auto* stage = v1::StageSeconds::descriptor()->field(i);
    stage_seconds_[std::string(stage->name())] +=
        std::max(0.0, reflection->GetDouble(after.seconds(), stage) -
                          reflection->GetDouble(before.seconds(), stage));
  }

  v1::StepSeconds growth;
  for (const auto& account : after.accounts()) AddParts(account.parts(), 1, growth);
  for (const auto& account : before.accounts()) AddParts(account.parts(), -1, growth);
  AddParts(growth, 1, step_seconds_);

  const std::string& id = after.job().job_id();
  for (const v1::Event& event : events) {
    regroups_ += event.has_regrouped() ? 1 : 0;
    paused_seconds_ += event.regrouped().paused_seconds();
    rewinds_ += event.has_rewound() ? 1 : 0;
    checkpoints_ += event.has_checkpoint() ? 1 : 0;
    if (event.has_resumed()) std::erase(ended_, id);
    if (!event.has_epoch() && !event.has_device()) continue;
    Progress& progress = progress_[id];
    progress.name = after.job().name();
    progress.samples += static_cast<double>(event.epoch().num_samples());
    if (event.has_epoch()) progress.last = event.epoch();
    if (const v1::DeviceStats& stats = event.device(); event.has_device()) {
      progress.devices[{stats.worker(), stats.stage()}] = stats;
    }
  }
  if (after.job().generation() != before.job().generation() && progress_.contains(id)) {
    std::erase_if(progress_[id].devices, [&](const auto& entry) {
      return std::ranges::count(after.job().workers(), entry.first.first) == 0;
    });
  }
  if (IsOver(after.job().state()) && progress_.contains(id)) ended_.push_back(id);
  if (ended_.size() > kEndedJobsKept) {
    progress_.erase(ended_.front());
    ended_.pop_front();
  }
}

void JobMetrics::Forget(const v1::Job& job) {
  --jobs_[job.state()];
  progress_.erase(job.job_id());
  std::erase(ended_, job.job_id());
}

std::vector<Metric> JobMetrics::Collect() const {
  Metric jobs{"muster_jobs", "Jobs in each state."};
  for (int number = v1::JOB_STATE_QUEUED; number <= v1::JobState_MAX; ++number) {
    const auto state = static_cast<v1::JobState>(number);
    jobs.series.push_back(
        {{{"state", NameOf(state)}}, jobs_.contains(state) ? jobs_.at(state) : 0});
  }
  Metric stages{"muster_stage_seconds_total", "Wall time that jobs have spent in each stage."};
  for (const auto& [stage, seconds] : stage_seconds_) {
    stages.series.push_back({{{"stage", stage}}, seconds});
  }
  Metric samples{"muster_samples_total", "Samples trained on, in finished epochs."};
  Metric epochs{"muster_epochs_total", "Finished epochs."};
  Metric train_loss{"muster_train_loss", "Mean training loss of the last epoch."};
  Metric val_loss{"muster_val_loss", "Validation loss after the last epoch."};
  Metric parts{"muster_step_seconds_total", "Time that workers have spent in each part of a step."};
  ForEachPart(step_seconds_, [&](std::string_view part, double seconds) {
    parts.series.push_back({{{"part", std::string(part)}}, seconds});
  });
  Metric names{"muster_job_info", "1, with the job's name."};
  DeviceMetrics devices("muster_device_");
  for (const auto& [id, progress] : progress_) {
    names.series.push_back({{{"job_id", id}, {"name", progress.name}}, 1});
    for (const auto& [key, stats] : progress.devices) {
      devices.Add({{"job_id", id}, {"stage", NameOf(key.second)}, {"worker", key.first}}, stats);
    }
    if (progress.last.epoch() == 0) continue;
    const auto add = [&](Metric& metric, double value) {
      metric.series.push_back({{{"job_id", id}}, value});
    };
    add(samples, progress.samples);
    add(epochs, static_cast<double>(progress.last.epoch()));
    add(train_loss, progress.last.train_loss());
    if (progress.last.has_val_loss()) add(val_loss, progress.last.val_loss());
  }
  std::vector<Metric> all = devices.Take();
  all.insert(
      all.begin(),
      {jobs,
       names,
       stages,
       parts,
       samples,
       epochs,
       train_loss,
       val_loss,
       {"muster_regroups_total", "Changes of a running job's members.", {{.value = regroups_}}},
       {"muster_paused_seconds_total",
        "Time that those changes held training up.",
        {{.value = paused_seconds_}}},
       {"muster_rewinds_total",
        "Times that a job went back to a checkpoint or to its start.",
        {{.value = rewinds_}}},
       {"muster_checkpoints_total", "Checkpoints stored.", {{.value = checkpoints_}}}});
  return all;
}

}  // namespace muster
