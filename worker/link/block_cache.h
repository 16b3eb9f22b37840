#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "core/wire/dataset.h"

namespace muster {

// An LRU cache on disk, which keeps fetched blocks and blobs between jobs, up to a size. Workers
// may share a folder. A damaged or unwritable cache only costs a fetch. Any thread may call it.
class BlockCache {
 public:
  // If `folder` is empty, the cache keeps nothing.
  static absl::StatusOr<BlockCache> Open(const std::filesystem::path& folder, uint64_t max_bytes);

  // Returns a blob from the cache, or else calls `fetch` and keeps the result.
  absl::StatusOr<std::string> Get(const std::string& digest, const FetchBlob& fetch);

  bool Fits(uint64_t bytes) const { return bytes <= max_bytes_; }

 private:
  void MakeRoom(uint64_t bytes);

  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  std::unique_ptr<std::mutex> room_mutex_ = std::make_unique<std::mutex>();
  uint64_t room_ = 0;  // The bytes that may be added before the folder is scanned again.
};

}  // namespace muster
