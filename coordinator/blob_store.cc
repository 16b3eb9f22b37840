#include "coordinator/blob_store.h"

#include "core/wire/digest.h"
#include "core/wire/files.h"

namespace muster {

absl::StatusOr<BlobStore> BlobStore::Open(const std::filesystem::path& folder) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(folder));
  BlobStore store;
  store.folder_ = folder;
  return store;
}

absl::StatusOr<std::string> BlobStore::Put(std::string_view bytes) const {
  std::string digest = Digest(bytes);
  // Comparing the bytes lets a second upload mend a damaged file.
  if (const auto held = ReadFile(folder_ / digest); held.ok() && *held == bytes) return digest;
  MUSTER_RETURN_IF_ERROR(
      At("the coordinator could not store the data", WriteFile(folder_ / digest, bytes)));
  return digest;
}

absl::StatusOr<std::string> BlobStore::Get(const std::string& digest) const {
  if (!IsDigest(digest)) return Invalid("\"", digest, "\" is not a SHA-256 digest");
  absl::StatusOr<std::string> bytes = ReadFile(folder_ / digest);
  if (absl::IsNotFound(bytes.status())) {
    return absl::NotFoundError("the coordinator holds no blob " + digest);
  }
  if (bytes.ok() && Digest(*bytes) != digest) {
    return absl::DataLossError(absl::StrCat((folder_ / digest).string(), " is damaged"));
  }
  return bytes;
}

}  // namespace muster
