#pragma once

#include <string>
#include <vector>

#include "report/job_history.h"

namespace muster {

// Something that cost a job much of its time, and that its user can change.
struct Finding {
  std::string kind;
  double seconds = 0;  // That it cost, roughly.
  std::string worker;  // If one is to blame.
  // Both are whole sentences.
  std::string evidence;
  std::string advice;
};

// The costliest first. A healthy job has none. docs/time.md lists the rules.
std::vector<Finding> FindingsOf(const JobHistory& whole);

bool IsSlow(const v1::StorageUse& storage);

}  // namespace muster
