#pragma once

#include <filesystem>
#include <string>

#include "core/status.h"

namespace muster {

// Immutable blobs, a file each, named by their digests. Any thread may call it.
class BlobStore {
 public:
  static absl::StatusOr<BlobStore> Open(const std::filesystem::path& folder);

  // Returns the digest once the bytes are safely on disk.
  absl::StatusOr<std::string> Put(std::string_view bytes) const;
  // Returns bytes that match `digest`.
  absl::StatusOr<std::string> Get(const std::string& digest) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace muster
