#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "core/base/files.h"
#include "core/base/mutex.h"
#include "core/order/step_plan.h"
#include "muster/v1/client_service.pb.h"

namespace muster {

struct StorageOptions {
  uint64_t dataset_bytes = 100'000'000'000;  // The limit on all datasets together.
  Durability durability = Durability::kSynced;
  // The folder for blobs that the state folder has no room for. It is made on first use.
  std::filesystem::path spill_folder;
};

// The on-disk cache of datasets, a folder each, named by their ids. A folder holds the manifest,
// the blocks end to end, and a record of each upload that gave the dataset. It appears whole or not
// at all. To stay within its size, the store evicts the least recently used datasets that are not
// in use. A dataset is in use while it has a pin, or a claim: a lease from its upload to its job.
// Any thread may call the store.
class DatasetStore {
 public:
  // How long a dataset is safe between its upload and the job that it is for.
  static constexpr absl::Duration kClaimTime = absl::Minutes(10);

  // A handle that keeps a dataset in the store for as long as any copy of the handle lives.
  using Pin = std::shared_ptr<const void>;

  // A dataset that is being written, by one thread. Unless it is committed, it leaves nothing. The
  // store must outlive it.
  class Draft {
   public:
    ~Draft();

    absl::Status Append(std::string_view block);
    // Publishes the dataset, claims it, and returns its id.
    absl::StatusOr<std::string> Commit(std::string_view manifest);

   private:
    friend class DatasetStore;
    Draft(DatasetStore& store, std::filesystem::path folder)
        : store_(store), folder_(std::move(folder)) {}

    absl::Status Reserve(size_t bytes);

    DatasetStore& store_;
    std::filesystem::path folder_;
    File blocks_{-1, ""};
    uint64_t bytes_ = 0;
  };

  // Opens the store, and deletes the drafts of an earlier process.
  static absl::StatusOr<std::unique_ptr<DatasetStore>> Open(const std::filesystem::path& folder,
                                                            const StorageOptions& options);

  absl::StatusOr<std::unique_ptr<Draft>> NewDraft();

  // Returns a dataset's manifest, or NOT_FOUND if the store lacks the dataset.
  absl::StatusOr<std::string> Manifest(const std::string& id);
  // Returns a range of the bytes of a dataset's blocks, or NOT_FOUND if the store lacks it.
  absl::StatusOr<std::string> Read(const std::string& id, Range bytes) const;

  // Pins a dataset, and ends one claim on it. Returns null if the store lacks the dataset.
  Pin AcquirePin(const std::string& id);

  // Records that the source files with `fingerprint` gave `upload`, so they need not be sent again.
  absl::Status RecordUpload(const std::string& fingerprint, const v1::IngestResponse& upload);
  // Returns the upload that was recorded for `fingerprint`, if any, and claims its dataset.
  std::optional<v1::IngestResponse> FindUpload(const std::string& fingerprint);
  // Whether the dataset came from files, which can give it again.
  bool HasUploads(const std::string& id) const;
  // Deletes a damaged dataset's upload records, so that its files are sent again and repair it.
  void ForgetUploads(const std::string& id);

  // Deletes a dataset, and returns the bytes freed. One that is in use is deleted by a later
  // CollectGarbage, unless a job pins it meanwhile.
  int64_t Remove(const std::string& id);
  void CollectGarbage();

  uint64_t bytes() const;
  int64_t capacity() const {
    return static_cast<int64_t>(std::min<uint64_t>(options_.dataset_bytes, INT64_MAX));
  }
  // How many more bytes it could take, if it evicted all that is not in use.
  int64_t Room() const;

 private:
  struct Entry {
    uint64_t bytes = 0;
    absl::Time used;
    int claims = 0;
    bool unwanted = false;
    std::weak_ptr<const void> pin;

    bool InUse() const;
    void Claim();
  };
  using Entries = std::map<std::string, Entry>;

  DatasetStore(std::filesystem::path folder, StorageOptions options)
      : folder_(std::move(folder)), options_(std::move(options)) {}

  // Evicts datasets until `bytes` more fit. `draft_bytes` is what the calling draft has already.
  absl::Status MakeRoom(uint64_t bytes, uint64_t draft_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t Erase(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const StorageOptions options_;
  mutable Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // Includes the bytes of drafts.
  int64_t drafts_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace muster
