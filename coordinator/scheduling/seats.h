#pragma once

#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/roster.h"

// Changes to a job's seats, which must reach the job table and the roster together. The roster
// changes only once the table has stored the change.
namespace muster {

// Gives a job the seats of `seating`.
absl::Status Reseat(ActiveJob& job, const JobTable::Seating& seating, JobTable& jobs,
                    Roster& roster);

// Marks as idle every worker that had a seat in `before`.
void ReleaseWorkers(const v1::StoredJob& before, Roster& roster);

}  // namespace muster
