#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "coordinator/scheduling/scheduler.h"
#include "core/base/mutex.h"

namespace muster {

// Whether the caller of a call that waits has gone away.
using CallerGone = std::function<bool()>;

// What a coordinator's operator decides.
struct ClusterPolicy {
  static constexpr absl::Duration kWorkerTimeout = absl::Seconds(5);

  absl::Duration worker_timeout = kWorkerTimeout;
  bool user_models = true;

  // Fails for a model that the cluster does not run.
  absl::Status CheckModel(const v1::JobSpec& spec) const;
};

// All that the coordinator's calls share: the stores, which any thread may use, and the jobs and
// workers, which need the one lock.
struct ClusterState {
  ClusterState(const ClusterPolicy& given_policy, std::unique_ptr<BlobStore> blob_store,
               std::unique_ptr<DatasetStore> dataset_store, JobTable job_table)
      : policy(given_policy),
        blobs(std::move(blob_store)),
        datasets(std::move(dataset_store)),
        jobs(std::move(job_table)),
        scheduler(jobs, roster, *blobs, policy.worker_timeout) {}

  // Returns a blob, or a dataset's manifest.
  absl::StatusOr<std::string> GetBlob(const std::string& digest) const;

  // Waits until `ready`, or for `limit`. It fails if the caller goes or the coordinator stops.
  absl::Status Await(const std::function<bool()>& ready, absl::Duration limit,
                     const CallerGone& gone) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // Lets the scheduler act, and wakes those who wait. Call it after every change.
  void Reconcile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  const ClusterPolicy policy;
  const std::unique_ptr<BlobStore> blobs;
  const std::unique_ptr<DatasetStore> datasets;
  Mutex mutex;
  CondVar changed;
  JobTable jobs ABSL_GUARDED_BY(mutex);
  Roster roster ABSL_GUARDED_BY(mutex);
  Scheduler scheduler ABSL_GUARDED_BY(mutex);
  bool stopping ABSL_GUARDED_BY(mutex) = false;
};

}  // namespace muster
