#pragma once

#include <string>

#include "report/job_history.h"

namespace muster {

// A job's HTML report: one page, which has no script and loads nothing.
std::string ReportHtml(const JobHistory& history);

}  // namespace muster
