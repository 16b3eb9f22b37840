#pragma once

#include <string>
#include <vector>

#include "client/job_file/job_file.h"

namespace muster {

// Has each glob of a job leave out the files that another of its splits names, and says so in
// `notices`. Of two globs, the wider gives way. Errors begin with the key at fault.
absl::Status KeepSplitsApart(JobFile& job, std::vector<std::string>& notices);

}  // namespace muster
