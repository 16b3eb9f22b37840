#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/placement.h"
#include "coordinator/scheduling/roster.h"

namespace muster {

// Gives jobs their workers and their devices. It turns jobs and workers into the demands and offers
// of PlaceJobs, and stores what that decides. It borrows both. One thread at a time.
class Allocator {
 public:
  Allocator(JobTable& jobs, Roster& roster) : jobs_(jobs), roster_(roster) {}

  // Starts, grows and shrinks jobs, and tells those that must wait why.
  absl::Status Allocate();

  // Takes a group's report of how long its steps take.
  absl::Status OnTimed(ActiveJob& job, const v1::Timed& timed);
  // Takes a worker's timings of its devices, which decide the job's device.
  absl::Status OnProbed(ActiveJob& job, const v1::Tried& tried);

 private:
  absl::StatusOr<Demand> DemandOf(ActiveJob& job, std::span<Roster::Worker* const> workers,
                                  std::span<const Offer> offers);
  // How many workers a job with `workers: auto` should have now.
  absl::StatusOr<int> AutoWorkers(ActiveJob& job, int available);
  // For a job that is to start on `workers` and has no device: keeps just the workers that are to
  // time their devices, or if too few have one, gives the job the CPU.
  absl::Status ProbeOrTakeCpu(ActiveJob& job, std::vector<Roster::Worker*>& workers);
  // Gives a job just these workers. `fate` is what to say of a member that it loses.
  absl::Status Assign(ActiveJob& job, std::vector<Roster::Worker*> workers, std::string_view fate);

  JobTable& jobs_;
  Roster& roster_;
};

}  // namespace muster
