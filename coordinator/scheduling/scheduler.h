#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/placement.h"
#include "coordinator/scheduling/roster.h"
#include "coordinator/storage/blob_store.h"

namespace muster {

// Decides who sits in which job, when a job's members form a new generation, and when it stops or
// ends. It knows no RPC, no lock and no clock: one thread at a time.
class Scheduler {
 public:
  // It borrows the three. `timeout` is how long a worker may be silent, or a whole group stalled.
  Scheduler(JobTable& jobs, Roster& roster, BlobStore& blobs, absl::Duration timeout);

  // Brings jobs and workers into line. What could not be stored is tried again by the next call.
  absl::Status Reconcile();

  // Drops the workers that have been silent too long.
  void Tick(absl::Duration elapsed);
  const Roster::Worker& Register(const v1::RegisterRequest& request);
  // Returns whether there may be something to reconcile.
  bool OnHeartbeat(Roster::Worker& worker, const v1::HeartbeatRequest& heartbeat);
  void Drop(uint64_t token, std::string_view why);

  // Without the plan.
  v1::HeartbeatResponse AssignmentOf(uint64_t token);

  absl::Status Fail(ActiveJob& job, std::string_view error);
  // A member's error fails its job. One from a worker that stands by may be that worker's own.
  absl::Status TakeError(ActiveJob& job, const v1::StoredSeat& seat, std::string_view error);
  absl::Status TakeTimed(ActiveJob& job, const v1::Timed& timed);
  absl::Status TakeTried(ActiveJob& job, const v1::Tried& tried);

  // The workers that have been dropped.
  int64_t losses() const { return losses_; }

 private:
  using Seating = JobTable::Seating;

  // Acts on what has become of a running job's workers.
  absl::Status Mend(ActiveJob& job);
  // The seats of the workers that stay.
  Seating Survivors(ActiveJob& job);
  // Why the generation can make no progress, or nothing if it may.
  std::string Stuck(const ActiveJob& job);
  void Shun(ActiveJob& job, Seating& seating);
  bool MustStop(const ActiveJob& job, const Seating& seating);
  // Has a member save the state, and then lets them all go.
  absl::Status Stop(ActiveJob& job, Seating seating);
  void Promote(const ActiveJob& job, Seating& seating);
  absl::Status Conclude(ActiveJob& job);
  absl::Status Finish(ActiveJob& job, const v1::MemberResult& result);

  absl::Status Place();
  absl::StatusOr<Demand> DemandOf(ActiveJob& job, std::span<Roster::Worker* const> workers,
                                  std::span<const Offer> offers);
  // How many workers a job with `workers: auto` should have now.
  absl::StatusOr<int> Tune(ActiveJob& job, int available);
  // For a job that is to start on `workers`: gives it the CPU, or leaves those that are to time
  // their devices.
  absl::Status SettleDevice(ActiveJob& job, std::vector<Roster::Worker*>& workers);
  // Gives a job just these workers. `fate` is that of a member that it loses.
  absl::Status Apply(ActiveJob& job, std::vector<Roster::Worker*> workers, std::string_view fate);

  absl::Status Seat(ActiveJob& job, const Seating& seating);
  void Release(const v1::StoredJob& stored);

  // With those that are the most likely to hold the job's state first.
  std::vector<v1::StoredSeat> ByWorth(std::vector<v1::StoredSeat> seats);
  // Its worker's last heartbeat, or an empty one if that was from another seat.
  const v1::HeartbeatRequest& HeartbeatOf(const v1::StoredSeat& seat);

  JobTable& jobs_;
  Roster& roster_;
  BlobStore& blobs_;
  absl::Duration timeout_;
  int64_t losses_ = 0;
};

}  // namespace muster
