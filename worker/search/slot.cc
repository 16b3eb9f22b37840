#include "worker/search/slot.h"

#include <utility>

#include "core/base/device_names.h"
#include "core/base/status.h"
#include "worker/job/job_blobs.h"

namespace muster {

absl::StatusOr<std::unique_ptr<SlotJob>> SlotJob::Make(const TrialSlot& slot, v1::JobPlan plan) {
  auto job = std::make_unique<SlotJob>(std::move(plan));
  // The search's resources bound all its trials together. A GPU's may decode images on them all.
  v1::ResourceSpec& resources = *job->plan.mutable_spec()->mutable_resources();
  resources.clear_workers();
  if (!IsAccelerator(slot.device)) resources.set_threads(1);
  MUSTER_ASSIGN_OR_RETURN(job->config, ConfigureJob(job->plan, slot.device, slot.options));
  job->config.engine.notify = [&reader = slot.reader](const std::string& notice) {
    v1::ReportRequest report;
    *report.mutable_seat() = reader.seat;
    report.set_notice(notice);
    reader.client.Report(report, reader.stop).IgnoreError();
  };
  MUSTER_RETURN_IF_ERROR(LoadTableOfRates(job->plan, slot.reader, job->config));
  MUSTER_ASSIGN_OR_RETURN(job->task, Task::For({job->plan, job->config, slot.reader,
                                                slot.options.hooks.decorate, &slot.splits}));
  return job;
}

}  // namespace muster
