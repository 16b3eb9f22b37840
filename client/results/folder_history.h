#pragma once

#include <filesystem>

#include "core/base/status.h"
#include "report/job_history.h"

namespace muster {

// Reads the history of the job whose results a folder holds. The job may still be running.
absl::StatusOr<JobHistory> ReadHistory(const std::filesystem::path& folder);

}  // namespace muster
