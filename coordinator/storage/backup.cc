#include "coordinator/storage/backup.h"

#include <fcntl.h>
#include <unistd.h>

#include <ranges>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "coordinator/storage/state_store.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

namespace fs = std::filesystem;
using Digests = std::set<std::string>;

// Copies a file, or a folder of files. They are immutable, so an existing copy is kept. Returns
// false if `from` does not exist.
absl::StatusOr<bool> Copy(const fs::path& from, const fs::path& to) {
  std::error_code error;
  if (fs::exists(to, error)) return true;
  fs::copy(from, to, error);
  if (error == std::errc::no_such_file_or_directory) {
    fs::remove_all(to, error);
    return false;
  }
  MUSTER_RETURN_IF_ERROR(absl::ErrnoToStatus(error.value(), from.string()));
  return true;
}

// Snapshots the database, and puts its running jobs back in the queue, since their workers will
// have moved on by the time that the backup is used.
absl::StatusOr<std::vector<v1::StoredJob>> CopyJobs(const fs::path& state, const fs::path& copy) {
  std::error_code ignored;
  fs::remove(copy / StateStore::kFile, ignored);
  MUSTER_RETURN_IF_ERROR(StateStore::Snapshot(state, copy / StateStore::kFile));
  MUSTER_ASSIGN_OR_RETURN(const auto store, StateStore::Open(copy, /*kept=*/false));
  MUSTER_ASSIGN_OR_RETURN(std::vector<v1::StoredJob> jobs, store->Jobs());
  for (v1::StoredJob& job : jobs) {
    if (job.seats().empty()) continue;
    job.clear_seats();
    job.set_queued_at(static_cast<double>(absl::ToUnixSeconds(absl::Now())));
    job.mutable_job()->clear_workers();
    job.mutable_job()->set_state(v1::JOB_STATE_QUEUED);
    MUSTER_RETURN_IF_ERROR(store->Save(job, {}));
  }
  return jobs;
}

// Copies the blobs and datasets that `jobs` name, and returns the digests that the state folder no
// longer has.
absl::StatusOr<Digests> CopyFiles(const std::vector<v1::StoredJob>& jobs, const fs::path& state,
                                  const fs::path& copy) {
  // Checkpoints go first, and of those the newest jobs', since they are soon replaced.
  std::vector<std::string> named;
  for (const v1::StoredJob& job : std::views::reverse(jobs)) {
    for (const v1::Checkpoint& each : job.job().checkpoints()) named.push_back(each.digest());
  }
  for (const v1::StoredJob& job : jobs)
    std::ranges::copy(DigestsOf(job), std::back_inserter(named));
  Digests gone;
  for (const std::string& digest : named) {
    bool found = false;
    for (const char* folder : {"blobs", "datasets"}) {
      if (found) break;
      MUSTER_ASSIGN_OR_RETURN(found, Copy(state / folder / digest, copy / folder / digest));
    }
    if (!found) gone.insert(digest);
  }
  return gone;
}

absl::Status SyncAll(const fs::path& folder) {
  std::error_code error;
  for (const fs::path& path : fs::recursive_directory_iterator(folder, error)) {
    MUSTER_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
    MUSTER_RETURN_IF_ERROR(file.Sync());
  }
  return SyncFolder(folder);
}

}  // namespace

absl::StatusOr<int64_t> BackUp(const fs::path& state, fs::path copy) {
  constexpr int kAttempts = 50;
  std::error_code error;
  copy = fs::absolute(copy / "", error).parent_path();
  if (fs::exists(copy, error) && !(fs::is_directory(copy, error) && fs::is_empty(copy, error))) {
    return Invalid(copy.string(), " exists already; name a new folder");
  }
  if (!fs::is_directory(state, error)) return Invalid("there is no state folder ", state.string());
  const fs::path draft = absl::StrCat(copy.string(), ".", getpid(), ".part");
  const absl::Cleanup tidy = [&] { fs::remove_all(draft, error); };
  MUSTER_RETURN_IF_ERROR(MakePrivateFolder(draft));
  for (const char* folder : {"blobs", "datasets"})
    MUSTER_RETURN_IF_ERROR(MakeFolder(draft / folder));

  // A file that was deleted during the copy calls for a new snapshot. One that was missing before
  // the snapshot, such as a dropped dataset, is no loss.
  Digests gone_before;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    MUSTER_ASSIGN_OR_RETURN(const std::vector<v1::StoredJob> jobs, CopyJobs(state, draft));
    MUSTER_ASSIGN_OR_RETURN(Digests gone, CopyFiles(jobs, state, draft));
    if (!std::ranges::includes(gone_before, gone)) {
      gone_before = std::move(gone);
      continue;
    }
    MUSTER_RETURN_IF_ERROR(SyncAll(draft));
    fs::rename(draft, copy, error);
    MUSTER_RETURN_IF_ERROR(absl::ErrnoToStatus(error.value(), copy.string()));
    MUSTER_RETURN_IF_ERROR(SyncFolder(copy.parent_path()));
    return std::ssize(jobs);
  }
  return Invalid("checkpoints are replaced faster than they can be copied; try again");
}

}  // namespace muster
