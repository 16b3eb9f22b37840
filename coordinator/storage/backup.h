#pragma once

#include <filesystem>

#include "core/base/status.h"

namespace muster {

// Makes a backup: a consistent snapshot of a state folder, which a coordinator may be using. The
// copy appears whole or not at all, and is itself a state folder. In it, jobs that were running
// wait in the queue, to go on from their last checkpoints. Returns the number of jobs.
absl::StatusOr<int64_t> BackUp(const std::filesystem::path& state, std::filesystem::path copy);

}  // namespace muster
