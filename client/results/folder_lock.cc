#include "client/results/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace muster {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<FolderLock>> FolderLock::Take(const fs::path& folder) {
  auto lock = std::make_unique<FolderLock>();
  std::error_code ignored;
  for (fs::path path = folder; !path.empty() && !fs::exists(path, ignored);
       path = path.parent_path()) {
    lock->made_.push_back(path);
  }
  MUSTER_RETURN_IF_ERROR(At("--out", MakeFolder(folder)));
  MUSTER_ASSIGN_OR_RETURN(lock->folder_, File::Open(folder, O_RDONLY));
  // A file system that has no locks is no reason to refuse.
  if (flock(lock->folder_.descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
    return lock;
  lock->made_.clear();
  return Invalid("--out: another command is saving results in ", folder.string(),
                 ". Wait for it, or name another folder.");
}

FolderLock::~FolderLock() {
  for (const fs::path& path : made_) rmdir(path.c_str());
}

}  // namespace muster
