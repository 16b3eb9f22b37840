#include "coordinator/jobs/job_events.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/logging.h"
#include "core/base/wording.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {

v1::Event StartedEvent(const v1::Job& job, const v1::JobPlan& plan, const std::string& device) {
  v1::Event event;
  v1::Started& started = *event.mutable_started();
  started.set_workers(job.workers_size());
  *started.mutable_members() = job.workers();
  started.set_engine(BackendOf(plan.spec(), device));
  started.set_device(device);
  started.set_kind(job.kind());
  const bool trains = job.kind() == v1::JOB_KIND_TRAIN;
  started.set_num_samples((trains ? plan.train() : plan.test()).ledger().count());
  started.set_epochs(job.epochs());
  started.set_steps(job.steps());
  if (job.has_search()) *started.mutable_search() = job.search();
  if (trains && plan.spec().data().has_read()) started.set_read(plan.spec().data().read());
  const v1::Schema& schema = plan.schema();
  started.set_task(plan.spec().data().task());
  if (const std::vector<std::string> columns = TargetColumns(plan.spec().data()); !columns.empty())
    started.set_target(absl::StrJoin(columns, ", "));
  started.set_features(schema.features_size());
  if (!schema.target().categories().empty()) started.set_classes(schema.target().categories_size());
  if (plan.has_series()) *started.mutable_series() = plan.series();
  return event;
}

void AppendNotices(std::span<const std::string> notices, std::vector<v1::Event>& events) {
  for (const std::string& notice : notices) {
    events.emplace_back().mutable_notice()->set_message(notice);
  }
}

void LogEvent(const v1::Event& event) {
  const Log log = Log().Job(event.job_id());
  if (event.has_submitted()) log.Info("submitted");
  if (event.has_waiting()) log.Info("waiting: " + event.waiting().reason());
  if (event.has_epoch()) log.Debug(absl::StrCat("finished epoch ", event.epoch().epoch()));
  if (event.has_checkpoint()) log.Debug(absl::StrCat("saved step ", event.checkpoint().step()));
  if (event.has_resumed()) log.Info(absl::StrCat("resumed at step ", event.resumed().step()));
  if (event.has_placed()) {
    log.Info(absl::StrCat("placed on ", Count(event.placed().workers(), "worker"), " and ",
                          event.placed().device(), ": ", event.placed().reason()));
  }
  if (event.has_regrouped()) {
    log.Info(absl::StrCat("regrouped on ", Count(event.regrouped().workers(), "worker"), ": ",
                          event.regrouped().reason()));
  }
  if (event.has_rewound()) {
    log.Warning(
        absl::StrCat("rewound to step ", event.rewound().step(), ": ", event.rewound().reason()));
  }
  for (int rank = 0; const std::string& worker : event.started().members()) {
    log.Worker(worker).Info(absl::StrCat("started as rank ", rank++));
  }
  if (event.finished().has_error()) {
    log.Warning("failed: " + event.finished().error());
  } else if (event.has_finished()) {
    log.Info(NameOf(event.finished().state()));
  }
}

}  // namespace muster
