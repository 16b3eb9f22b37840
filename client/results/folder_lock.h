#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "core/base/files.h"
#include "core/base/status.h"

namespace muster {

// Keeps other commands from writing results to a folder, for as long as it and its process live.
class FolderLock {
 public:
  // Makes the folder if need be. It fails at once if another command holds it.
  static absl::StatusOr<std::unique_ptr<FolderLock>> Take(const std::filesystem::path& folder);

  // Removes the folders that it made, if they are still empty.
  ~FolderLock();

 private:
  File folder_{-1, ""};
  std::vector<std::filesystem::path> made_;  // Innermost first.
};

}  // namespace muster
