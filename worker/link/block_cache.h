#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "core/wire/dataset.h"

namespace muster {

// Keeps fetched blobs on disk between jobs, and drops the least recently used beyond a size.
// Workers may share a folder. A damaged or unwritable cache only costs a fetch. Any thread may
// call it.
class BlockCache {
 public:
  // With an empty path it keeps nothing.
  static absl::StatusOr<BlockCache> Open(const std::filesystem::path& folder, uint64_t max_bytes);

  // Calls `fetch` if the blob is not held.
  absl::StatusOr<std::string> Get(const std::string& digest, const FetchBlob& fetch);

  bool Fits(uint64_t bytes) const { return bytes <= max_bytes_; }

 private:
  void MakeRoom(uint64_t bytes);

  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  std::unique_ptr<std::mutex> room_mutex_ = std::make_unique<std::mutex>();
  uint64_t room_ = 0;  // What may be added before the folder is looked through again.
};

}  // namespace muster
