#pragma once

#include <string>
#include <vector>

#include "client/job_file/job_file.h"

namespace muster {

// Prevents leakage between a job's splits: removes from each glob the files that another split
// names, and says so in `notices`. If two globs match a file, the wider one loses it. Errors begin
// with the key at fault.
absl::Status KeepSplitsApart(JobFile& job, std::vector<std::string>& notices);

}  // namespace muster
