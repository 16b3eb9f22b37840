#include "coordinator/job_metrics.h"

#include <algorithm>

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

  const std::string& id = after.job().job_id();
  for (const v1::Event& event : events) {
    regroups_ += event.has_regrouped() ? 1 : 0;
    paused_seconds_ += event.regrouped().paused_seconds();
    rewinds_ += event.has_rewound() ? 1 : 0;
    checkpoints_ += event.has_checkpoint() ? 1 : 0;
    if (event.has_resumed()) std::erase(ended_, id);
    if (!event.has_epoch()) continue;
    progress_[id].samples += static_cast<double>(event.epoch().num_samples());
    progress_[id].last = event.epoch();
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
  for (const auto& [id, progress] : progress_) {
    const auto add = [&](Metric& metric, double value) {
      metric.series.push_back({{{"job_id", id}}, value});
    };
    add(samples, progress.samples);
    add(epochs, static_cast<double>(progress.last.epoch()));
    add(train_loss, progress.last.train_loss());
    if (progress.last.has_val_loss()) add(val_loss, progress.last.val_loss());
  }
  return {jobs,
          stages,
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
          {"muster_checkpoints_total", "Checkpoints stored.", {{.value = checkpoints_}}}};
}

}  // namespace muster
