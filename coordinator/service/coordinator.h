#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "coordinator/scheduling/scheduler.h"
#include "core/base/mutex.h"
#include "muster/v1/client_service.pb.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// Answers clients and workers. Any thread may call it. The .proto files describe the calls that
// share an RPC's name.
class Coordinator {
 public:
  static constexpr absl::Duration kWorkerTimeout = absl::Seconds(5);

  // Whether the caller of a call that waits has gone away.
  using Gone = std::function<bool()>;

  struct Policy {
    absl::Duration worker_timeout;
    bool user_models;
  };

  // The jobs in `folder` go on from where they were, with the workers that they had.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const std::filesystem::path& folder,
                                                           const StorageOptions& options = {},
                                                           const Policy& policy = {kWorkerTimeout,
                                                                                   true});

  BlobStore& blobs() { return *blobs_; }
  DatasetStore& datasets() { return *datasets_; }
  // A blob, or a dataset's manifest.
  absl::StatusOr<std::string> GetBlob(const std::string& digest);

  // In client_calls.cc.
  // Fails for a model that it refuses, or if the cluster has workers and none has the device.
  absl::Status CheckServes(const v1::JobSpec& spec);
  absl::StatusOr<v1::SubmitJobResponse> SubmitJob(const v1::SubmitJobRequest& request,
                                                  const Gone& gone);
  absl::StatusOr<v1::ListJobsResponse> ListJobs();
  absl::StatusOr<v1::GetJobResponse> GetJob(const v1::GetJobRequest& request);
  absl::StatusOr<v1::CancelJobResponse> CancelJob(const v1::CancelJobRequest& request,
                                                  const Gone& gone);
  absl::StatusOr<v1::ResumeJobResponse> ResumeJob(const v1::ResumeJobRequest& request);
  absl::StatusOr<v1::RemoveJobResponse> RemoveJob(const v1::RemoveJobRequest& request);
  // Calls `send`, without the lock, until it returns false or there is no more to send.
  absl::Status ReadEvents(const v1::ReadEventsRequest& request, const Gone& gone,
                          const std::function<bool(const v1::ReadEventsResponse&)>& send);
  absl::StatusOr<v1::NoteStorageResponse> NoteStorage(const v1::NoteStorageRequest& request);
  v1::ListWorkersResponse ListWorkers();

  // In worker_calls.cc.
  absl::StatusOr<v1::RegisterResponse> Register(const v1::RegisterRequest& request);
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const v1::HeartbeatRequest& request,
                                                  const Gone& gone);
  absl::StatusOr<v1::ReportResponse> Report(const v1::ReportRequest& request);
  absl::StatusOr<v1::BeginAttemptResponse> BeginAttempt(const v1::BeginAttemptRequest& request);
  absl::StatusOr<v1::SetKeyResponse> SetKey(const v1::SetKeyRequest& request);
  absl::StatusOr<v1::GetKeyResponse> GetKey(const v1::GetKeyRequest& request, const Gone& gone);

  // Drops workers that have been silent too long. Pass the nominal time between calls, so that a
  // pause of the coordinator itself counts against nobody.
  void Tick(absl::Duration elapsed);

  // Ends every call that waits, with UNAVAILABLE.
  void Stop();

  std::vector<Metric> CollectMetrics();

 private:
  Coordinator(std::filesystem::path folder, std::unique_ptr<BlobStore> blobs,
              std::unique_ptr<DatasetStore> datasets, JobTable jobs, const Policy& policy)
      : folder_(std::move(folder)),
        user_models_(policy.user_models),
        blobs_(std::move(blobs)),
        datasets_(std::move(datasets)),
        jobs_(std::move(jobs)),
        scheduler_(jobs_, roster_, *blobs_, policy.worker_timeout) {}

  absl::Status CheckModel(const v1::JobSpec& spec) const;
  // Fails the jobs that were accepted under another policy.
  absl::Status FailRefusedJobs();

  WriteFailures::Tally FailedWrites() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Tells the log, and the jobs that run, if writes have failed since the last call.
  void TellOfFailedWrites(absl::Duration elapsed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits until `ready`, or for `limit`.
  absl::Status Await(const std::function<bool()>& ready, absl::Duration limit, const Gone& gone)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Lets the scheduler act, and wakes those who wait. Called after every change, and on every tick.
  void Reconcile() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // The job that has `seat`. The second also wants it to be in the present generation.
  absl::StatusOr<ActiveJob*> JobOf(const v1::Seat& seat) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<ActiveJob*> JobOfGeneration(const v1::Seat& seat)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status KeepCheckpoint(ActiveJob& job, const v1::Checkpoint& checkpoint)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const bool user_models_;
  const std::unique_ptr<BlobStore> blobs_;
  const std::unique_ptr<DatasetStore> datasets_;
  Mutex mutex_;
  CondVar changed_;
  JobTable jobs_ ABSL_GUARDED_BY(mutex_);
  Roster roster_ ABSL_GUARDED_BY(mutex_);
  Scheduler scheduler_ ABSL_GUARDED_BY(mutex_);
  absl::Duration until_collection_ ABSL_GUARDED_BY(mutex_);
  int64_t failures_told_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration until_telling_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace muster
