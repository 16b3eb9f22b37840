#include "coordinator/storage/blob_store.h"

#include <system_error>

#include "absl/time/clock.h"
#include "core/wire/digest.h"
#include "core/wire/files.h"

namespace muster {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<BlobStore>> BlobStore::Open(
    const fs::path& folder, const absl::flat_hash_set<std::string>& named) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(folder));
  std::unique_ptr<BlobStore> store(new BlobStore(folder));
  const MutexLock lock(store->mutex_);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (!IsDigest(name) || named.contains(name)) continue;
    const auto age = fs::file_time_type::clock::now() - entry.last_write_time(error);
    store->claims_[name] = {1, absl::Now() + kClaimTime - absl::FromChrono(age)};
  }
  return store;
}

absl::StatusOr<std::string> BlobStore::Put(std::string_view bytes) {
  std::string digest = Digest(bytes);
  {
    const MutexLock lock(mutex_);
    Claim& claim = claims_[digest];
    claim = {claim.count + 1, absl::Now() + kClaimTime};
  }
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

bool BlobStore::Has(const std::string& digest) const {
  std::error_code error;
  return IsDigest(digest) && fs::exists(folder_ / digest, error);
}

void BlobStore::Settle(const std::string& digest) {
  const MutexLock lock(mutex_);
  const auto claim = claims_.find(digest);
  if (claim != claims_.end() && --claim->second.count == 0) claims_.erase(claim);
}

void BlobStore::Remove(const std::string& digest) {
  const MutexLock lock(mutex_);
  std::error_code ignored;
  if (IsDigest(digest) && !claims_.contains(digest)) fs::remove(folder_ / digest, ignored);
}

int64_t BlobStore::Sweep(const absl::flat_hash_set<std::string>& named, absl::Time now) {
  const MutexLock lock(mutex_);
  absl::erase_if(claims_, [now](const auto& claim) { return claim.second.until < now; });
  int64_t freed = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const std::string digest = entry.path().stem().stem().stem();  // A draft's name goes on.
    if (!IsDigest(digest) || named.contains(digest) || claims_.contains(digest)) continue;
    const auto bytes = static_cast<int64_t>(entry.file_size(error));
    if (!error && fs::remove(entry.path(), error)) freed += bytes;
  }
  return freed;
}

}  // namespace muster
