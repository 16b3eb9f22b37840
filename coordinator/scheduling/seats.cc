#include "coordinator/scheduling/seats.h"

namespace muster {

absl::Status Reseat(ActiveJob& job, const JobTable::Seating& seating, JobTable& jobs,
                    Roster& roster) {
  const v1::StoredJob before = job.stored;
  MUSTER_RETURN_IF_ERROR(jobs.Seat(job, seating));
  ReleaseWorkers(before, roster);
  for (const v1::StoredSeat& seat : seating.seats) {
    roster.Find(seat.token())->job_id = job.job().job_id();
  }
  if (seating.regroups || seating.seats.empty()) job.generation = {};
  job.failures.losses.clear();
  job.failures.silence = absl::ZeroDuration();
  return absl::OkStatus();
}

void ReleaseWorkers(const v1::StoredJob& before, Roster& roster) {
  for (const v1::StoredSeat& seat : before.seats()) {
    if (Roster::Worker* worker = roster.Find(seat.token())) worker->job_id.clear();
  }
}

}  // namespace muster
