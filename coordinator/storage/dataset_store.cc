#include "coordinator/storage/dataset_store.h"

#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "absl/time/clock.h"
#include "core/base/logging.h"
#include "core/base/wording.h"
#include "core/wire/digest.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr const char* kBlocks = "blocks";
constexpr const char* kManifest = "manifest";
constexpr const char* kUploadPrefix = "upload-";
constexpr const char* kDraftPrefix = "draft-";

absl::Status NotStored(const absl::Status& status) {
  // Whatever the system's error code, the request was not at fault.
  if (status.ok()) return status;
  return absl::ResourceExhaustedError(
      absl::StrCat("the coordinator could not store the data: ", status.message()));
}

absl::Status NotHeld(const std::string& id) {
  return absl::NotFoundError("the coordinator holds no dataset " + id);
}

absl::Status Move(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  return error ? absl::ErrnoToStatus(error.value(), to.string()) : absl::OkStatus();
}

}  // namespace

bool DatasetStore::Entry::InUse() const {
  return !pin.expired() || (claims > 0 && absl::Now() < used + kClaimTime);
}

void DatasetStore::Entry::Claim() {
  const absl::Time now = absl::Now();
  claims = now < used + kClaimTime ? claims + 1 : 1;
  used = now;
}

DatasetStore::Draft::~Draft() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  const MutexLock lock(store_.mutex_);
  store_.bytes_ -= bytes_;
}

absl::Status DatasetStore::Draft::Reserve(size_t bytes) {
  const MutexLock lock(store_.mutex_);
  MUSTER_RETURN_IF_ERROR(store_.MakeRoom(bytes, bytes_));
  store_.bytes_ += bytes;
  bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status DatasetStore::Draft::Append(std::string_view block) {
  MUSTER_RETURN_IF_ERROR(Reserve(block.size()));
  return NotStored(blocks_.Write(block));
}

absl::StatusOr<std::string> DatasetStore::Draft::Commit(std::string_view manifest) {
  MUSTER_RETURN_IF_ERROR(Reserve(manifest.size()));
  const bool synced = store_.options_.durability == Durability::kSynced;
  if (synced) MUSTER_RETURN_IF_ERROR(NotStored(blocks_.Sync()));
  MUSTER_RETURN_IF_ERROR(
      NotStored(WriteFile(folder_ / kManifest, manifest, store_.options_.durability)));
  std::string id = Digest(manifest);
  const fs::path home = store_.folder_ / id;
  {
    const MutexLock lock(store_.mutex_);
    if (store_.entries_.contains(id)) {  // Replacing the files repairs any damage.
      MUSTER_RETURN_IF_ERROR(NotStored(Move(folder_ / kBlocks, home / kBlocks)));
      MUSTER_RETURN_IF_ERROR(NotStored(Move(folder_ / kManifest, home / kManifest)));
    } else {
      MUSTER_RETURN_IF_ERROR(NotStored(Move(folder_, home)));
    }
    Entry& entry = store_.entries_[id];
    std::swap(entry.bytes, bytes_);
    entry.Claim();
  }
  if (synced) MUSTER_RETURN_IF_ERROR(NotStored(SyncFolder(store_.folder_)));
  return id;
}

absl::StatusOr<std::unique_ptr<DatasetStore>> DatasetStore::Open(const fs::path& folder,
                                                                 const StorageOptions& options) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(folder));
  std::unique_ptr<DatasetStore> store(new DatasetStore(folder, options));
  const MutexLock lock(store->mutex_);
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string name = path.filename();
    if (name.starts_with(kDraftPrefix)) fs::remove_all(path, error);
    if (!IsDigest(name)) continue;
    Entry& entry = store->entries_[name];
    for (const char* file : {kBlocks, kManifest}) {
      if (const uint64_t bytes = fs::file_size(path / file, error); !error) entry.bytes += bytes;
    }
    entry.used = absl::FromChrono(std::chrono::time_point_cast<std::chrono::system_clock::duration>(
        std::chrono::file_clock::to_sys(fs::last_write_time(path, error))));
    store->bytes_ += entry.bytes;
  }
  return store;
}

absl::StatusOr<std::unique_ptr<DatasetStore::Draft>> DatasetStore::NewDraft() {
  const auto number = [this] {
    const MutexLock lock(mutex_);
    return ++drafts_;
  };
  std::unique_ptr<Draft> draft(new Draft(*this, folder_ / absl::StrCat(kDraftPrefix, number())));
  MUSTER_RETURN_IF_ERROR(NotStored(MakeFolder(draft->folder_)));
  absl::StatusOr<File> blocks = File::Open(draft->folder_ / kBlocks, O_WRONLY | O_CREAT);
  MUSTER_RETURN_IF_ERROR(NotStored(blocks.status()));
  draft->blocks_ = *std::move(blocks);
  return draft;
}

absl::StatusOr<std::string> DatasetStore::Manifest(const std::string& id) {
  if (!IsDigest(id)) return Invalid("\"", id, "\" is not a SHA-256 digest");
  absl::StatusOr<std::string> bytes = ReadFile(folder_ / id / kManifest);
  if (absl::IsNotFound(bytes.status())) return NotHeld(id);
  if (!bytes.ok() || Digest(*bytes) == id) return bytes;
  ForgetUploads(id);
  return absl::DataLossError(
      absl::StrCat("the manifest of dataset ", id, " is damaged; submit the job again"));
}

absl::StatusOr<std::string> DatasetStore::Read(const std::string& id, Range bytes) const {
  if (!IsDigest(id)) return Invalid("\"", id, "\" is not a SHA-256 digest");
  const absl::StatusOr<File> blocks = File::Open(folder_ / id / kBlocks, O_RDONLY);
  if (absl::IsNotFound(blocks.status())) return NotHeld(id);
  MUSTER_RETURN_IF_ERROR(blocks.status());
  return blocks->ReadAt(bytes.begin, bytes.size());
}

DatasetStore::Pin DatasetStore::AcquirePin(const std::string& id) {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  entry.Claim();
  entry.unwanted = false;
  entry.claims = std::max(0, entry.claims - 2);  // Ends the claim above and the upload's.
  std::error_code ignored;
  fs::last_write_time(folder_ / id, fs::file_time_type::clock::now(), ignored);
  Pin pin = entry.pin.lock();
  if (pin == nullptr) entry.pin = pin = std::make_shared<bool>();
  return pin;
}

absl::Status DatasetStore::RecordUpload(const std::string& fingerprint,
                                        const v1::IngestResponse& upload) {
  if (!IsDigest(fingerprint)) return Invalid("the fingerprint is not a SHA-256 digest");
  return NotStored(WriteFile(folder_ / upload.dataset() / (kUploadPrefix + fingerprint),
                             upload.SerializeAsString(), options_.durability));
}

std::optional<v1::IngestResponse> DatasetStore::FindUpload(const std::string& fingerprint) {
  if (!IsDigest(fingerprint)) return std::nullopt;
  const MutexLock lock(mutex_);
  for (auto& [id, entry] : entries_) {
    const absl::StatusOr<std::string> bytes =
        ReadFile(folder_ / id / (kUploadPrefix + fingerprint));
    v1::IngestResponse upload;
    if (!bytes.ok() || !upload.ParseFromString(*bytes) || upload.dataset() != id) continue;
    entry.Claim();
    return upload;
  }
  return std::nullopt;
}

bool DatasetStore::HasUploads(const std::string& id) const {
  std::error_code ignored;
  return std::ranges::any_of(
      fs::directory_iterator(folder_ / id, ignored),
      [](const fs::path& path) { return path.filename().string().starts_with(kUploadPrefix); });
}

void DatasetStore::ForgetUploads(const std::string& id) {
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder_ / id, error)) {
    if (path.filename().string().starts_with(kUploadPrefix)) fs::remove(path, error);
  }
}

int64_t DatasetStore::Remove(const std::string& id) {
  const MutexLock lock(mutex_);
  const auto entry = entries_.find(id);
  if (entry == entries_.end()) return 0;
  entry->second.unwanted = true;
  return entry->second.InUse() ? 0 : Erase(entry);
}

void DatasetStore::CollectGarbage() {
  const MutexLock lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->second.unwanted && !entry->second.InUse()) Erase(entry);
  }
}

uint64_t DatasetStore::bytes() const {
  const MutexLock lock(mutex_);
  return bytes_;
}

int64_t DatasetStore::Room() const {
  const MutexLock lock(mutex_);
  uint64_t used = bytes_;
  for (const auto& [id, entry] : entries_) used -= entry.InUse() ? 0 : entry.bytes;
  return capacity() - static_cast<int64_t>(used);
}

absl::Status DatasetStore::MakeRoom(uint64_t bytes, uint64_t draft_bytes) {
  while (bytes_ + bytes > options_.dataset_bytes) {
    auto oldest = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry->second.InUse()) continue;
      if (oldest == entries_.end() || entry->second.used < oldest->second.used) oldest = entry;
    }
    if (oldest == entries_.end()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the data does not fit in the coordinator's --dataset-size of ",
                       ByteSize(static_cast<double>(options_.dataset_bytes)), ", of which ",
                       ByteSize(static_cast<double>(bytes_ - draft_bytes)),
                       " are in use by other uploads, by jobs that have not ended, and by stopped ",
                       "jobs whose data could not be sent again; \"muster rm\" frees those"));
    }
    Log().Info(absl::StrCat("dropping dataset ", oldest->first, " to make room"));
    Erase(oldest);
  }
  return absl::OkStatus();
}

int64_t DatasetStore::Erase(Entries::iterator entry) {
  // The folder gets a draft's name first, so that what a crash leaves of it is not taken for a
  // dataset.
  const fs::path doomed = folder_ / absl::StrCat(kDraftPrefix, ++drafts_);
  const fs::path home = folder_ / entry->first;
  std::error_code ignored;
  fs::remove_all(Move(home, doomed).ok() ? doomed : home, ignored);
  const uint64_t bytes = entry->second.bytes;
  bytes_ -= bytes;
  entries_.erase(entry);
  return static_cast<int64_t>(bytes);
}

}  // namespace muster
