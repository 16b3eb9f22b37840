#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "coordinator/storage/write_failures.h"
#include "core/base/files.h"
#include "core/base/mutex.h"
#include "core/base/status.h"
#include "core/rpc/blob_client.h"

namespace muster {

// Whether a failed read of a blob is permanent, because the blob is corrupt or missing.
inline bool IsDamage(const absl::Status& read) {
  return absl::IsDataLoss(read) || absl::IsNotFound(read);
}

// The content-addressed store of immutable blobs, a file each, named by their digests. A claim is a
// lease that keeps a new blob from being collected until a job names it. Any thread may call the
// store.
class BlobStore {
 public:
  // How long a blob is safe from CollectGarbage while no job names it yet.
  static constexpr absl::Duration kClaimTime = absl::Hours(24);

  // Opens the store, and claims the blobs that no job has `named`, since a worker may be about to
  // report them.
  static absl::StatusOr<std::unique_ptr<BlobStore>> Open(
      const std::filesystem::path& folder, const absl::flat_hash_set<std::string>& named,
      std::filesystem::path spill_folder = {});

  // Returns the digest once the bytes are safely on disk, and claims the blob.
  absl::StatusOr<std::string> Put(std::string_view bytes);
  // Stores and claims a blob whose chunks `next` returns, followed by nullopt. The bytes must match
  // `digest`. `size` is 0 if it is not known.
  absl::Status Put(const std::string& digest, int64_t size,
                   const std::function<std::optional<std::string_view>()>& next);
  // Gives `take` a blob's chunks in order. They match `digest` only if this succeeds.
  absl::Status Read(const std::string& digest, const TakeChunk& take) const;
  absl::Status Verify(const std::string& digest) const;
  // Returns bytes that match `digest`.
  absl::StatusOr<std::string> Get(const std::string& digest) const;
  bool Has(const std::string& digest) const;

  // Ends one claim, now that a job names the blob.
  void ReleaseClaim(const std::string& digest);
  // Deletes a blob that no job names, unless it is claimed.
  void Remove(const std::string& digest);
  // Deletes what is neither `named` nor claimed, and returns how many bytes that was.
  int64_t CollectGarbage(const absl::flat_hash_set<std::string>& named, absl::Time now);

  WriteFailures::Tally failures() const { return failures_.tally(); }

 private:
  struct Claim {
    int count = 0;
    absl::Time until;
  };

  BlobStore(std::filesystem::path folder, std::filesystem::path spill_folder)
      : folder_(std::move(folder)), spill_folder_(std::move(spill_folder)) {}

  // A blob's path: in the spill folder if it is there, and otherwise in the main one.
  std::filesystem::path PathOf(const std::string& digest) const;
  // Opens the file for a new blob of `size` bytes, in the spill folder if the main one lacks room.
  absl::StatusOr<DraftFile> DraftOf(const std::string& digest, int64_t size) const;

  const std::filesystem::path folder_;
  const std::filesystem::path spill_folder_;  // May be empty.
  WriteFailures failures_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, Claim> claims_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace muster
