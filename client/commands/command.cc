#include "client/commands/command.h"

#include "client/results/own_files.h"
#include "client/results/results_folder.h"

namespace muster {

absl::StatusOr<std::unique_ptr<FolderLock>> ClaimResultsFolder(const std::string& out) {
  if (out.empty()) return nullptr;
  MUSTER_RETURN_IF_ERROR(ResultsFolder::Check(out));
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<FolderLock> lock, FolderLock::Take(out));
  MUSTER_RETURN_IF_ERROR(CheckOwnFiles(out));
  return lock;
}

}  // namespace muster
