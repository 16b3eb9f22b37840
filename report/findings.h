#pragma once

#include <string>
#include <vector>

#include "report/job_history.h"

namespace muster {

// A performance finding: something that cost a job much of its time, and that its user can change.
struct Finding {
  std::string kind;
  double seconds = 0;  // Roughly the time that it cost.
  std::string worker;  // The worker that is to blame, if any.
  // The evidence and the advice are whole sentences.
  std::string evidence;
  std::string advice;
};

// Returns a job's findings since it was last resumed, the costliest first. A healthy job has none.
// docs/time.md lists the rules.
std::vector<Finding> FindingsOf(const JobHistory& whole);

// Whether the writes took much longer than their sizes explain.
bool IsSlow(const v1::StorageUse& storage);

}  // namespace muster
