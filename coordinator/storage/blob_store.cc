#include "coordinator/storage/blob_store.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/files.h"
#include "core/rpc/rpc.h"
#include "core/wire/digest.h"

namespace muster {

namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBlobBytes = size_t{64} << 30;

}  // namespace

absl::StatusOr<std::unique_ptr<BlobStore>> BlobStore::Open(
    const fs::path& folder, const absl::flat_hash_set<std::string>& named, fs::path spill_folder) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(folder));
  std::unique_ptr<BlobStore> store(new BlobStore(folder, std::move(spill_folder)));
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

fs::path BlobStore::PathOf(const std::string& digest) const {
  std::error_code ignored;
  const bool spilled = !spill_folder_.empty() && fs::exists(spill_folder_ / digest, ignored);
  return (spilled ? spill_folder_ : folder_) / digest;
}

absl::StatusOr<DraftFile> BlobStore::DraftOf(const std::string& digest, int64_t size) const {
  // The database needs room too, and so may other blobs that arrive meanwhile.
  constexpr int64_t kSpareBytes = 64 << 20;
  if (spill_folder_.empty() || FreeBytes(folder_) > 2 * size + kSpareBytes) {
    return DraftFile::Open(PathOf(digest));
  }
  MUSTER_RETURN_IF_ERROR(MakePrivateFolder(spill_folder_));
  return DraftFile::Open(spill_folder_ / digest);
}

absl::StatusOr<std::string> BlobStore::Put(std::string_view bytes) {
  std::string digest = Digest(bytes);
  std::optional rest = bytes;
  MUSTER_RETURN_IF_ERROR(
      Put(digest, std::ssize(bytes), [&rest] { return std::exchange(rest, std::nullopt); }));
  return digest;
}

absl::Status BlobStore::Put(const std::string& digest, int64_t size,
                            const std::function<std::optional<std::string_view>()>& next) {
  const auto mismatch = [] { return Invalid("the blob does not match its digest"); };
  if (!IsDigest(digest)) return mismatch();
  {
    const MutexLock lock(mutex_);
    Claim& claim = claims_[digest];
    claim = {claim.count + 1, absl::Now() + kClaimTime};
  }
  const auto write = [&]() -> absl::Status {
    const auto stored = [this](const absl::Status& status) {
      return At("the coordinator could not store the data", failures_.Note(status));
    };
    absl::StatusOr<DraftFile> draft = DraftOf(digest, std::clamp<int64_t>(size, 0, kMaxBlobBytes));
    MUSTER_RETURN_IF_ERROR(stored(draft.status()));
    Digester digester;
    size_t taken = 0;
    while (const std::optional<std::string_view> chunk = next()) {
      taken += chunk->size();
      if (taken > kMaxBlobBytes) return Invalid("the blob is over ", kMaxBlobBytes >> 30, " GiB");
      digester.Add(*chunk);
      MUSTER_RETURN_IF_ERROR(stored(draft->file().Write(*chunk)));
    }
    if (digester.Finish() != digest) return mismatch();
    // An intact copy is kept, and a damaged one is replaced.
    if (Verify(digest).ok()) return absl::OkStatus();
    return stored(draft->Commit(Durability::kSynced));
  };
  absl::Status written = write();
  if (!written.ok()) ReleaseClaim(digest);
  return written;
}

absl::Status BlobStore::Read(const std::string& digest, const TakeChunk& take) const {
  if (!IsDigest(digest)) return Invalid("\"", digest, "\" is not a SHA-256 digest");
  absl::StatusOr<File> file = File::Open(PathOf(digest), O_RDONLY);
  if (absl::IsNotFound(file.status())) {
    return absl::NotFoundError("the coordinator holds no blob " + digest);
  }
  MUSTER_RETURN_IF_ERROR(file.status());
  Digester digester;
  std::string chunk;
  do {
    chunk.clear();
    MUSTER_RETURN_IF_ERROR(file->Read(kChunkBytes, chunk).status());
    digester.Add(chunk);
    if (!chunk.empty()) MUSTER_RETURN_IF_ERROR(take(chunk));
  } while (chunk.size() == kChunkBytes);
  if (digester.Finish() == digest) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(PathOf(digest).string(), " is damaged"));
}

absl::Status BlobStore::Verify(const std::string& digest) const {
  return Read(digest, [](std::string_view /*chunk*/) { return absl::OkStatus(); });
}

absl::StatusOr<std::string> BlobStore::Get(const std::string& digest) const {
  std::string bytes;
  MUSTER_RETURN_IF_ERROR(Read(digest, [&bytes](std::string_view chunk) {
    bytes += chunk;
    return absl::OkStatus();
  }));
  return bytes;
}

bool BlobStore::Has(const std::string& digest) const {
  std::error_code error;
  return IsDigest(digest) && fs::exists(PathOf(digest), error);
}

void BlobStore::ReleaseClaim(const std::string& digest) {
  const MutexLock lock(mutex_);
  const auto claim = claims_.find(digest);
  if (claim != claims_.end() && --claim->second.count == 0) claims_.erase(claim);
}

void BlobStore::Remove(const std::string& digest) {
  const MutexLock lock(mutex_);
  std::error_code ignored;
  if (IsDigest(digest) && !claims_.contains(digest)) fs::remove(PathOf(digest), ignored);
}

int64_t BlobStore::CollectGarbage(const absl::flat_hash_set<std::string>& named, absl::Time now) {
  const MutexLock lock(mutex_);
  absl::erase_if(claims_, [now](const auto& claim) { return claim.second.until < now; });
  int64_t freed = 0;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    const std::string digest = entry.path().stem().stem().stem();  // Strips a draft's suffixes.
    if (!IsDigest(digest) || named.contains(digest) || claims_.contains(digest)) continue;
    const auto bytes = static_cast<int64_t>(entry.file_size(error));
    if (!error && fs::remove(entry.path(), error)) freed += bytes;
  }
  return freed;
}

}  // namespace muster
