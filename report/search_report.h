#pragma once

#include <string>

#include "report/job_history.h"

namespace muster {

// The report's part on a search: its best trials, and their scores against time and against each
// key. Empty for any other job.
std::string SearchHtml(const JobHistory& history);

}  // namespace muster
