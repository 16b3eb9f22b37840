#pragma once

#include <cstdint>
#include <string_view>

#include "absl/time/time.h"
#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/allocator.h"
#include "coordinator/scheduling/roster.h"
#include "coordinator/storage/blob_store.h"

namespace muster {

// Keeps jobs and workers in line. It tracks which workers live, applies PlanRecovery to each
// running job, ends jobs, and has the Allocator hand out free workers. It knows no RPC, no lock and
// no clock: one thread at a time.
class Scheduler {
 public:
  // It borrows the table, the roster and the store. `timeout` is how long a worker may be silent,
  // or a whole group stalled.
  Scheduler(JobTable& jobs, Roster& roster, BlobStore& blobs, absl::Duration timeout);

  // Acts on all that has changed. What could not be stored is tried again by the next call.
  absl::Status Reconcile();
  // Lets time pass, and drops the workers that have been silent too long.
  void Tick(absl::Duration elapsed);

  const Roster::Worker& Register(const v1::RegisterRequest& request);
  // Returns whether there may be something to reconcile.
  bool OnHeartbeat(Roster::Worker& worker, const v1::HeartbeatRequest& heartbeat);
  // Takes a worker for lost.
  void Drop(uint64_t token, std::string_view why);
  // The worker's assignment, less the job's plan, which is sent once per seat.
  v1::HeartbeatResponse AssignmentOf(uint64_t token);

  absl::Status Fail(ActiveJob& job, std::string_view error);
  // A member's error fails its job. One from a worker that stands by may be that worker's own, and
  // only quarantines it.
  absl::Status OnError(ActiveJob& job, const v1::StoredSeat& seat, std::string_view error);

  Allocator& allocator() { return allocator_; }
  // The number of workers that have been dropped.
  int64_t losses() const { return losses_; }

 private:
  absl::Status Recover(ActiveJob& job);
  // Ends a job whose members have all sent their results, which must agree.
  absl::Status Conclude(ActiveJob& job);
  absl::Status Finish(ActiveJob& job, const v1::MemberResult& result);

  JobTable& jobs_;
  Roster& roster_;
  BlobStore& blobs_;
  Allocator allocator_{jobs_, roster_};
  absl::Duration timeout_;
  int64_t losses_ = 0;
};

}  // namespace muster
