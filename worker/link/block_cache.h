#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "core/wire/block_format.h"

namespace muster {

// Keeps fetched blobs on disk between jobs, and drops the least recently used beyond a size.
// Workers may share a folder. A damaged or unwritable cache only costs a fetch. One thread at a
// time.
class BlockCache {
 public:
  // With an empty path it keeps nothing.
  static absl::StatusOr<BlockCache> Open(const std::filesystem::path& folder, uint64_t max_bytes);

  // Calls `fetch` if the blob is not held.
  absl::StatusOr<std::string> Get(const std::string& digest, const FetchBlob& fetch);

 private:
  void MakeRoom(uint64_t bytes);

  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  uint64_t room_ = 0;  // What may be added before the folder is looked through again.
};

}  // namespace muster
