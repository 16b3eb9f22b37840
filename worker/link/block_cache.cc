#include "worker/link/block_cache.h"

#include <algorithm>
#include <system_error>
#include <tuple>
#include <vector>

#include "core/base/files.h"
#include "core/base/logging.h"
#include "core/wire/digest.h"

namespace muster {

namespace fs = std::filesystem;

absl::StatusOr<BlockCache> BlockCache::Open(const fs::path& folder, uint64_t max_bytes) {
  BlockCache cache;
  if (folder.empty()) return cache;
  // The cache has a folder of its own, so that eviction never deletes the user's files.
  cache.folder_ = folder / "muster-blocks";
  cache.max_bytes_ = max_bytes;
  MUSTER_RETURN_IF_ERROR(MakePrivateFolder(cache.folder_));
  return cache;
}

absl::StatusOr<std::string> BlockCache::Get(const std::string& digest, const FetchBlob& fetch) {
  if (folder_.empty() || !IsDigest(digest)) return fetch(digest);
  const fs::path path = folder_ / digest;
  if (auto held = ReadFile(path); held.ok() && Digest(*held) == digest) {
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return held;
  }
  MUSTER_ASSIGN_OR_RETURN(std::string bytes, fetch(digest));
  if (!Fits(bytes.size())) return bytes;
  MakeRoom(bytes.size());
  if (const absl::Status kept = WriteFile(path, bytes, Durability::kUnsynced); !kept.ok()) {
    Log().Warning(absl::StrCat("could not cache a block: ", kept.message()));
  }
  return bytes;
}

void BlockCache::MakeRoom(uint64_t bytes) {
  const std::scoped_lock lock(*room_mutex_);
  if (bytes <= room_) {
    room_ -= bytes;
    return;
  }
  room_ = std::min(max_bytes_ / 32, max_bytes_ - bytes);
  bytes += room_;
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const uint64_t size = entry.file_size(error);
    if (error) continue;  // Another worker has just removed it.
    bytes += size;
    files.emplace_back(entry.last_write_time(error), size, entry.path());
  }
  std::ranges::sort(files);
  for (const auto& [used, size, path] : files) {
    if (bytes <= max_bytes_) break;
    fs::remove(path, error);
    bytes -= size;
  }
}

}  // namespace muster
