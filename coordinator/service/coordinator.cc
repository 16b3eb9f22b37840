#include "coordinator/service/coordinator.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/stopwatch.h"
#include "core/base/logging.h"
#include "core/wire/messages.h"
#include "core/rpc/rpc.h"
#include "core/base/wording.h"

namespace muster {
namespace {

constexpr absl::Duration kGonePoll = absl::Milliseconds(50);
constexpr absl::Duration kTellingInterval = absl::Seconds(30);
constexpr absl::Duration kCollectionInterval = absl::Hours(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Open(const std::filesystem::path& folder,
                                                               const StorageOptions& options,
                                                               const Policy& policy) {
  MUSTER_ASSIGN_OR_RETURN(JobTable jobs,
                          JobTable::Open(folder, options.durability == Durability::kSynced));
  MUSTER_ASSIGN_OR_RETURN(const auto named, jobs.Uses());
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

absl::Status Coordinator::CheckModel(const v1::JobSpec& spec) const {
  if (user_models_ || !(IsUserModel(spec) || spec.model().has_path())) return absl::OkStatus();
  return Invalid("model.type: this cluster runs no user's model, because its coordinator has ",
                 "--no-user-models");
}

absl::Status Coordinator::FailRefusedJobs() {
  const MutexLock lock(mutex_);
  const auto refused = [this](const ActiveJob& job) { return !CheckModel(job.plan->spec()).ok(); };
  while (true) {
    const auto job = std::ranges::find_if(jobs_.active(), refused);
    if (job == jobs_.active().end()) return absl::OkStatus();
    MUSTER_RETURN_IF_ERROR(scheduler_.Fail(*job, CheckModel(job->plan->spec()).message()));
  }
}

absl::StatusOr<std::string> Coordinator::GetBlob(const std::string& digest) {
  absl::StatusOr<std::string> manifest = datasets_->Manifest(digest);
  if (absl::IsNotFound(manifest.status())) return blobs_->Get(digest);
  return manifest;
}

WriteFailures::Tally Coordinator::FailedWrites() {
  const WriteFailures::Tally blobs = blobs_->failures();
  const WriteFailures::Tally database = jobs_.store().failures();
  return {blobs.count + database.count, blobs.last.empty() ? database.last : blobs.last};
}

void Coordinator::TellOfFailedWrites(absl::Duration elapsed) {
  until_telling_ -= elapsed;
  const WriteFailures::Tally failures = FailedWrites();
  if (failures.count == failures_told_ || until_telling_ > absl::ZeroDuration()) return;
  Log().Error(absl::StrCat("writes to the state folder fail, with ",
                           ByteSize(static_cast<double>(FreeBytes(folder_))),
                           " free: ", failures.last));
  for (ActiveJob& job : jobs_.active()) {
    if (job.stored.seats().empty()) continue;
    jobs_
        .Warn(job,
              "the coordinator cannot write to its state folder, whose disk may be full, so "
              "checkpoints are not saved. Free some space there, as with \"muster rm\".")
        .IgnoreError();
  }
  failures_told_ = FailedWrites().count;
  until_telling_ = kTellingInterval;
}

void Coordinator::Tick(absl::Duration elapsed) {
  datasets_->CollectGarbage();
  const MutexLock lock(mutex_);
  // For the blobs of workers that were lost before they could report them.
  if (until_collection_ -= elapsed; until_collection_ <= absl::ZeroDuration()) {
    until_collection_ = kCollectionInterval;
    if (const auto named = jobs_.Uses(); named.ok()) blobs_->CollectGarbage(*named, absl::Now());
  }
  jobs_.store().Tend();
  TellOfFailedWrites(elapsed);
  scheduler_.Tick(elapsed);
  Reconcile();
}

void Coordinator::Stop() {
  const MutexLock lock(mutex_);
  stopping_ = true;
  changed_.SignalAll();
}

std::vector<Metric> Coordinator::CollectMetrics() {
  const MutexLock lock(mutex_);
  std::vector<Metric> metrics = jobs_.metrics().Collect();
  const auto idle = std::ranges::count(roster_.workers(), "", &Roster::Worker::job_id);
  metrics.push_back({"muster_workers",
                     "Live workers.",
                     {{.value = static_cast<double>(roster_.workers().size())}}});
  metrics.push_back({"muster_idle_workers",
                     "Live workers without a job.",
                     {{.value = static_cast<double>(idle)}}});
  metrics.push_back({"muster_workers_lost_total",
                     "Workers that were dropped without having left.",
                     {{.value = static_cast<double>(scheduler_.losses())}}});
  Metric& steps =
      metrics.emplace_back("muster_job_step", "The steps done by each job that trains.");
  for (const ActiveJob& job : jobs_.active()) {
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
                     {{.value = static_cast<double>(datasets_->bytes())}}});
  return metrics;
}

absl::Status Coordinator::Await(const std::function<bool()>& ready, absl::Duration limit,
                                const Gone& gone) {
  const Stopwatch waited;
  while (!stopping_) {
    if (gone()) return absl::CancelledError("the caller went away");
    if (ready() || absl::Seconds(waited.Seconds()) >= limit) return absl::OkStatus();
    changed_.WaitWithTimeout(mutex_, kGonePoll);
  }
  return absl::UnavailableError(kShuttingDown);
}

void Coordinator::Reconcile() {
  if (const absl::Status status = scheduler_.Reconcile(); !status.ok())
    Log().Error(status.message());
  changed_.SignalAll();
}

}  // namespace muster
