#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "coordinator/job_table.h"
#include "coordinator/roster.h"
#include "coordinator/storage/blob_store.h"
#include "muster/v1/client_service.pb.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// Decides what happens to jobs and workers. Any thread may call it. The .proto files describe the
// calls that share an RPC's name.
class Coordinator {
 public:
  static constexpr absl::Duration kWorkerTimeout = absl::Seconds(5);

  // Whether the caller of a call that waits has gone away.
  using Gone = std::function<bool()>;

  // Queued jobs in `folder` stay queued. Running ones fail, because their workers' state is
  // unknown.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const std::filesystem::path& folder,
                                                           const StorageOptions& options = {});

  BlobStore& blobs() { return *blobs_; }
  DatasetStore& datasets() { return *datasets_; }
  // A blob, or a dataset's manifest.
  absl::StatusOr<std::string> GetBlob(const std::string& digest);

  absl::StatusOr<v1::SubmitJobResponse> SubmitJob(const v1::SubmitJobRequest& request,
                                                  const Gone& gone);
  absl::StatusOr<v1::ListJobsResponse> ListJobs();
  absl::StatusOr<v1::GetJobResponse> GetJob(const v1::GetJobRequest& request);
  absl::StatusOr<v1::CancelJobResponse> CancelJob(const v1::CancelJobRequest& request);
  absl::StatusOr<v1::RemoveJobResponse> RemoveJob(const v1::RemoveJobRequest& request);
  // Calls `send`, without the lock, until it returns false or there is no more to send.
  absl::Status ReadEvents(const v1::ReadEventsRequest& request, const Gone& gone,
                          const std::function<bool(const v1::ReadEventsResponse&)>& send);
  v1::ListWorkersResponse ListWorkers();

  absl::StatusOr<v1::RegisterResponse> Register(const v1::RegisterRequest& request);
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const v1::HeartbeatRequest& request,
                                                  const Gone& gone);
  absl::StatusOr<v1::ReportResponse> Report(const v1::ReportRequest& request);
  absl::StatusOr<v1::SetKeyResponse> SetKey(const v1::SetKeyRequest& request);
  absl::StatusOr<v1::GetKeyResponse> GetKey(const v1::GetKeyRequest& request, const Gone& gone);

  // Drops workers that have been silent too long. Pass the nominal time between calls, so that a
  // pause of the coordinator itself counts against nobody.
  void Tick(absl::Duration elapsed);

  // Ends every call that waits, with UNAVAILABLE.
  void Stop();

  std::vector<Metric> CollectMetrics();

 private:
  using Active = JobTable::Active;

  struct Member {
    Active* job;
    int rank;
  };

  Coordinator(std::unique_ptr<BlobStore> blobs, std::unique_ptr<DatasetStore> datasets,
              JobTable jobs)
      : blobs_(std::move(blobs)), datasets_(std::move(datasets)), jobs_(std::move(jobs)) {}

  // Waits until `ready`, or for `limit`.
  absl::Status Await(const std::function<bool()>& ready, absl::Duration limit, const Gone& gone)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Member> FindMember(uint64_t token, const v1::Group& group)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  v1::HeartbeatResponse Assignment(uint64_t token) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether the worker's job is over, and it has yet to say that it has stopped.
  bool IsLeaving(const Roster::Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Conclude(Active& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Fail(Active& job, std::string_view error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(uint64_t token, std::string_view why) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Brings jobs and workers into line, and wakes those who wait. Called after every change, and on
  // every tick, which retries what could not be stored.
  void Reconcile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status EndSettledJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status StartQueuedJobs() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::unique_ptr<BlobStore> blobs_;
  const std::unique_ptr<DatasetStore> datasets_;
  absl::Mutex mutex_;
  absl::CondVar changed_;
  JobTable jobs_ ABSL_GUARDED_BY(mutex_);
  Roster roster_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace muster
