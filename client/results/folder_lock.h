#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "core/base/files.h"
#include "core/base/status.h"

namespace muster {

// An advisory lock (flock) on a results folder. It keeps other commands from writing results there,
// for as long as this object and its process live.
class FolderLock {
 public:
  // Locks the folder, making it if need be. It fails at once if another command holds the lock.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::filesystem::path& folder);

  // Unlocks, and removes the folders that Take made, if they are still empty.
  ~FolderLock();

 private:
  File folder_{-1, ""};
  std::vector<std::filesystem::path> made_;  // The folders that Take made, innermost first.
};

}  // namespace muster
