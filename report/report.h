#pragma once

#include <string>

#include "report/job_history.h"

namespace muster {

// One page, which has no script and loads nothing.
std::string ReportHtml(const JobHistory& history);

}  // namespace muster
