#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/random/random.h"
#include "coordinator/jobs/active_job.h"
#include "coordinator/jobs/job_metrics.h"
#include "coordinator/jobs/prepared_job.h"
#include "coordinator/storage/state_store.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

// The jobs and their histories. Jobs that are queued or running are in memory; the rest are only on
// disk. A change is stored before it shows, and one that cannot be stored does not happen. It knows
// no RPC and no lock: one thread at a time.
class JobTable {
 public:
  // A job's seats, and what changed them.
  struct Seating {
    std::vector<v1::StoredSeat> seats;  // With none, it goes back to the queue.
    std::vector<std::string> reasons;
    int losses = 0;
    bool regroups = false;
  };

  // What goes with a change of a job's timings or choices.
  struct PlacementChange {
    bool announces = false;
    bool unseats = false;
    std::optional<std::string> notice;
  };

  static absl::StatusOr<JobTable> Open(const std::filesystem::path& folder, bool kept = true);
  // Call once. It pins the datasets that stored jobs need.
  absl::Status PinData(DatasetStore& datasets);

  // Oldest first. Finish removes a job, and leaves pointers to the others valid.
  std::list<ActiveJob>& active() { return active_; }
  ActiveJob* FindActive(const std::string& job_id);

  // The one job whose id begins with `prefix`.
  absl::StatusOr<v1::Job> Find(const std::string& prefix);
  absl::StatusOr<std::vector<v1::Job>> List();
  // Nothing for a job that has ended.
  std::optional<v1::Finished> TimesSoFar(const std::string& job_id);
  StateStore& store() { return *store_; }
  const JobMetrics& metrics() const { return metrics_; }

  absl::StatusOr<v1::Job> Add(const std::string& request_id, const PreparedJob& prepared,
                              const v1::StageSeconds& seconds);
  // Queues a job that has ended again, with a new plan.
  absl::Status Resume(v1::StoredJob ended, const std::string& request_id,
                      const PreparedJob& prepared);
  // `ahead` jobs wait before it. Far down a queue, a new reason is shown, but is no event and is
  // not stored: one worker more or less changes the reason of them all.
  absl::Status Wait(ActiveJob& job, const std::string& reason, int ahead);
  // Gives a notice, unless it is among the last few.
  absl::Status Warn(ActiveJob& job, const std::string& notice);
  absl::Status Seat(ActiveJob& job, const Seating& seating);
  absl::Status RecordPlacement(ActiveJob& job, v1::Placed placed, const PlacementChange& change);
  // Reports the last change of members, now that they are at work.
  absl::Status RecordRegroup(ActiveJob& job, const v1::Settled& settled);
  // `start` is empty for step 0. The job forgets its checkpoints after that, which are damaged.
  absl::Status BeginAttempt(ActiveJob& job, const v1::Checkpoint& start);
  // `epochs` are those of `report` that are new and audited.
  absl::Status AddRecords(ActiveJob& job, std::span<const v1::EpochStats> epochs,
                          const v1::ReportRequest& report);
  absl::Status NoteStorage(const std::string& job_id, const v1::StorageUse& storage);
  // The job keeps the last two.
  absl::Status AddCheckpoint(ActiveJob& job, const v1::Checkpoint& checkpoint);
  absl::Status BeginCancelling(ActiveJob& job);
  // `result` needs only what the table does not know: its state, and what the workers said.
  absl::Status Finish(ActiveJob& job, v1::MemberResult result);
  // Forgets a job that has ended, and returns the digests that it named.
  absl::StatusOr<std::vector<std::string>> Remove(const std::string& job_id);
  // The digests of all the datasets and blobs that jobs name.
  absl::StatusOr<absl::flat_hash_set<std::string>> Uses();

 private:
  // Every change to an active job passes through here, but for a choice in RecordPlacement that has
  // nothing to say, which is stored with the next.
  absl::Status Commit(ActiveJob& job, v1::StoredJob next, std::vector<v1::Event> events,
                      const StateStore::Submission* submission = nullptr,
                      StateStore::Urgency urgency = StateStore::Urgency::kUrgent);
  ActiveJob& Activate(ActiveJob job);
  absl::StatusOr<std::string> NewId();
  v1::Job WithProgress(v1::Job job);

  std::unique_ptr<StateStore> store_;
  std::list<ActiveJob> active_;
  absl::flat_hash_map<std::string, std::list<ActiveJob>::iterator> by_id_;
  // The data of jobs that have stopped, which they could not be resumed without.
  absl::flat_hash_map<std::string, std::vector<DatasetStore::Pin>> kept_;
  JobMetrics metrics_;
  absl::BitGen random_;
};

}  // namespace muster
