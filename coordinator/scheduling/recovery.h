#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "coordinator/jobs/job_table.h"
#include "coordinator/scheduling/roster.h"

// The membership policy: what a running job does when its workers die, leave, join or get stuck.
// All of it is pure. Scheduler applies the decisions.
namespace muster {

// What is to become of a job, and why.
struct Recovery {
  enum class Action : uint8_t {
    kNone,      // Nothing is to be stored. The job runs on, or waits for a member to save.
    kReseat,    // The job gets `seating`, which has the reasons. With no seats, it queues again.
    kConclude,  // Every member has sent its result.
    kCancel,
    kFail,  // For the reason in `error`.
  };

  Action action = Action::kNone;
  JobTable::Seating seating;
  std::string error;

  // Whatever the action, these replace the job's own.
  ActiveJob::Saving saving;
  int stuck_generations = 0;
  int64_t stuck_step = 0;
  // The token of a worker that the job must keep away from, or 0.
  uint64_t quarantine = 0;
};

// Compares a job's seats with the live workers. `timeout` is how long a whole group may stall.
Recovery PlanRecovery(const ActiveJob& job, const Roster& roster, absl::Duration timeout);

// Why the job's generation can make no progress, or nothing if it may.
std::string WhyStuck(const ActiveJob& job, const Roster& roster, absl::Duration timeout);

// Makes members of the seats that stand by and are ready, or that the job cannot do without.
void PromoteStandbys(const ActiveJob& job, const Roster& roster, JobTable::Seating& seating);

}  // namespace muster
