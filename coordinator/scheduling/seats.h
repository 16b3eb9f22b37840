#pragma once

#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/roster.h"

// Changes of a job's seats, which must reach the table of jobs and the roster together. The roster
// changes only once the table has stored the change.
namespace muster {

// Gives a job the seats of `seating`.
absl::Status Reseat(ActiveJob& job, const JobTable::Seating& seating, JobTable& jobs,
                    Roster& roster);

// Marks the workers of the seats that `before` had as idle.
void ReleaseWorkers(const v1::StoredJob& before, Roster& roster);

}  // namespace muster
