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
  uint64_t dataset_bytes = 100'000'000'000;  // For all datasets together.
  Durability durability = Durability::kSynced;
  // Takes the blobs that the state folder has no room for. It is made when the first comes.
  std::filesystem::path spill_folder;
};

// Datasets, a folder each, named by their ids. A folder holds the manifest, the blocks end to end,
// and a note of each upload that gave the dataset. It appears whole or not at all. To stay within
// its size, the store drops the least recently used datasets that are not in use. Any thread may
// call it.
class DatasetStore {
 public:
  // How long a dataset is safe between its upload and the job that it is for.
  static constexpr absl::Duration kClaimTime = absl::Minutes(10);

  // Keeps a dataset in the store for as long as a copy lives.
  using Pin = std::shared_ptr<const void>;

  // A dataset that is being written. Unless it is committed, it leaves nothing.
  class Draft {
   public:
    ~Draft();

    absl::Status Append(std::string_view block);
    // Returns the dataset's id, and claims it.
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

  // Deletes the drafts of an earlier process.
  static absl::StatusOr<std::unique_ptr<DatasetStore>> Open(const std::filesystem::path& folder,
                                                            const StorageOptions& options);

  absl::StatusOr<std::unique_ptr<Draft>> NewDraft();

  // Both are NOT_FOUND for a dataset that is not held.
  absl::StatusOr<std::string> Manifest(const std::string& id);
  absl::StatusOr<std::string> Read(const std::string& id, Range bytes) const;

  // Ends one claim. Null for a dataset that is not held.
  Pin Hold(const std::string& id);

  absl::Status Remember(const std::string& fingerprint, const v1::IngestResponse& upload);
  // Claims the dataset, if there is one.
  std::optional<v1::IngestResponse> Recall(const std::string& fingerprint);
  // Whether it came from files, which can give it again.
  bool HasUploads(const std::string& id) const;
  // For a damaged dataset: its files will be sent again, which mends it.
  void ForgetUploads(const std::string& id);

  // Returns the bytes freed. A dataset that is in use goes in a later CollectGarbage, unless a job
  // takes it.
  int64_t Remove(const std::string& id);
  void CollectGarbage();

  uint64_t bytes() const;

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

  absl::Status MakeRoom(uint64_t bytes, uint64_t draft_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t Erase(Entries::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path folder_;
  const StorageOptions options_;
  mutable Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  uint64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // With those of drafts.
  int64_t drafts_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace muster
