#include "coordinator/service/coordinator.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/logging.h"
#include "core/base/wording.h"

namespace muster {
namespace {

constexpr absl::Duration kWarningInterval = absl::Seconds(30);
constexpr absl::Duration kCollectionInterval = absl::Hours(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const std::filesystem::path& folder,
                                                               const StorageOptions& options,
                                                               const ClusterPolicy& policy) {
  MUSTER_ASSIGN_OR_RETURN(JobTable jobs,
                          JobTable::Open(folder, options.durability == Durability::kSynced));
  MUSTER_ASSIGN_OR_RETURN(const auto named, jobs.ReferencedDigests());
  MUSTER_ASSIGN_OR_RETURN(auto blobs,
                          BlobStore::Open(folder / "blobs", named, options.spill_folder));
  MUSTER_ASSIGN_OR_RETURN(auto datasets, DatasetStore::Open(folder / "datasets", options));
  MUSTER_RETURN_IF_ERROR(jobs.PinData(*datasets));
  std::unique_ptr<Coordinator> coordinator(
      new Coordinator(folder, std::move(blobs), std::move(datasets), std::move(jobs), policy));
  MUSTER_RETURN_IF_ERROR(coordinator->FailRefusedJobs());
  coordinator->Tick(absl::ZeroDuration());
  return coordinator;
}

absl::Status Coordinator::FailRefusedJobs() {
  const MutexLock lock(state_.mutex);
  const auto refused = [this](const ActiveJob& job) {
    return !state_.policy.CheckModel(job.plan->spec()).ok();
  };
  while (true) {
    const auto job = std::ranges::find_if(state_.jobs.active(), refused);
    if (job == state_.jobs.active().end()) return absl::OkStatus();
    MUSTER_RETURN_IF_ERROR(
        state_.scheduler.Fail(*job, state_.policy.CheckModel(job->plan->spec()).message()));
  }
}

WriteFailures::Tally Coordinator::FailedWrites() {
  const WriteFailures::Tally blobs = state_.blobs->failures();
  const WriteFailures::Tally database = state_.jobs.store().failures();
  return {blobs.count + database.count, blobs.last.empty() ? database.last : blobs.last};
}

void Coordinator::WarnOfFailedWrites(absl::Duration elapsed) {
  until_warning_ -= elapsed;
  const WriteFailures::Tally failures = FailedWrites();
  if (failures.count == failures_warned_of_ || until_warning_ > absl::ZeroDuration()) return;
  Log().Error(absl::StrCat("writes to the state folder fail, with ",
                           ByteSize(static_cast<double>(FreeBytes(folder_))),
                           " free: ", failures.last));
  for (ActiveJob& job : state_.jobs.active()) {
    if (job.stored.seats().empty()) continue;
    state_.jobs
        .Warn(job,
              "the coordinator cannot write to its state folder, whose disk may be full, so "
              "checkpoints are not saved. Free some space there, as with \"muster rm\".")
        .IgnoreError();
  }
  failures_warned_of_ = FailedWrites().count;
  until_warning_ = kWarningInterval;
}

void Coordinator::Tick(absl::Duration elapsed) {
  state_.datasets->CollectGarbage();
  const MutexLock lock(state_.mutex);
  // This collects the blobs of workers that were lost before they could report them.
  if (until_collection_ -= elapsed; until_collection_ <= absl::ZeroDuration()) {
    until_collection_ = kCollectionInterval;
    if (const auto named = state_.jobs.ReferencedDigests(); named.ok())
      state_.blobs->CollectGarbage(*named, absl::Now());
  }
  state_.jobs.store().Maintain();
  WarnOfFailedWrites(elapsed);
  state_.scheduler.Tick(elapsed);
  feed_calls_.Tick(elapsed);
  search_calls_.Tick();
  state_.Reconcile();
}

void Coordinator::Stop() {
  const MutexLock lock(state_.mutex);
  state_.stopping = true;
  state_.changed.SignalAll();
}

std::vector<Metric> Coordinator::CollectMetrics() {
  const MutexLock lock(state_.mutex);
  std::vector<Metric> metrics = state_.jobs.metrics().Collect();
  const auto idle = std::ranges::count(state_.roster.workers(), "", &Roster::Worker::job_id);
  metrics.push_back({"muster_workers",
                     "Live workers.",
                     {{.value = static_cast<double>(state_.roster.workers().size())}}});
  metrics.push_back({"muster_idle_workers",
                     "Live workers without a job.",
                     {{.value = static_cast<double>(idle)}}});
  metrics.push_back({"muster_workers_lost_total",
                     "Workers that were dropped without having left.",
                     {{.value = static_cast<double>(state_.scheduler.losses())}}});
  Metric& steps =
      metrics.emplace_back("muster_job_step", "The steps done by each job that trains.");
  for (const ActiveJob& job : state_.jobs.active()) {
    if (!job.trains() || !job.stored.started()) continue;
    steps.series.push_back(
        {{{"job_id", job.job().job_id()}}, static_cast<double>(job.latest_step())});
  }
  metrics.push_back({"muster_state_write_failures_total",
                     "Writes of checkpoints, results and jobs to the state folder that failed.",
                     {{.value = static_cast<double>(FailedWrites().count)}}});
  metrics.push_back({"muster_state_free_bytes",
                     "The free space on the state folder's disk.",
                     {{.value = static_cast<double>(FreeBytes(folder_))}}});
  metrics.push_back({"muster_dataset_bytes",
                     "The size of the stored datasets, and of those that are arriving.",
                     {{.value = static_cast<double>(state_.datasets->bytes())}}});
  return metrics;
}

}  // namespace muster
