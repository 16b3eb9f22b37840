#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/random/random.h"
#include "coordinator/job_metrics.h"
#include "coordinator/prepare/prepare.h"
#include "coordinator/storage/state_store.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The jobs and their histories. Jobs that are queued or running are in memory; the rest are only on
// disk. A change is stored before it shows, and one that cannot be stored does not happen. It knows
// no RPC and no lock: one thread at a time.
class JobTable {
 public:
  // What a running job's members have said. It is not stored.
  struct Group {
    std::vector<uint64_t> members;  // Their tokens, in rank order.
    std::map<int, v1::MemberResult> results;
    std::map<std::string, std::string> keys;  // The rendezvous store.
    bool reached_last_epoch = false;
    int64_t step = 0;
    std::optional<std::string> broken;  // Why the group cannot go on.
  };

  struct Active {
    v1::StoredJob stored;
    std::shared_ptr<const v1::JobPlan> plan;
    std::vector<DatasetStore::Pin> pins;
    Group group;

    const v1::Job& job() const { return stored.job(); }
  };

  static absl::StatusOr<JobTable> Open(const std::filesystem::path& folder);

  // Oldest first. Finish removes a job, and leaves pointers to the others valid.
  std::list<Active>& active() { return active_; }
  Active* FindActive(const std::string& job_id);

  // The one job whose id begins with `prefix`.
  absl::StatusOr<v1::Job> Find(const std::string& prefix);
  absl::StatusOr<std::vector<v1::Job>> List();
  StateStore& store() { return *store_; }
  const JobMetrics& metrics() const { return metrics_; }

  absl::StatusOr<v1::Job> Add(const std::string& request_id, const PreparedJob& prepared,
                              const v1::StageSeconds& seconds);
  absl::Status Wait(Active& job, const std::string& reason);
  absl::Status Start(Active& job, const std::vector<std::string>& workers);
  absl::Status AddEpochs(Active& job, std::span<const v1::EpochStats> epochs);
  // `result` needs only what the table does not know: its state, and what the workers said.
  absl::Status Finish(Active& job, v1::MemberResult result);
  // Forgets a job that has ended, and returns the digests that it named.
  absl::StatusOr<std::vector<std::string>> Remove(const std::string& job_id);
  // The digests of all the datasets and blobs that jobs name.
  absl::StatusOr<absl::flat_hash_set<std::string>> Uses();

 private:
  // Every change passes through here.
  absl::Status Commit(Active& job, v1::StoredJob next, std::vector<v1::Event> events,
                      const StateStore::Submission* submission = nullptr);
  absl::StatusOr<std::string> NewId();
  v1::Job WithProgress(v1::Job job);

  std::unique_ptr<StateStore> store_;
  std::list<Active> active_;
  JobMetrics metrics_;
  absl::BitGen random_;
};

}  // namespace muster
