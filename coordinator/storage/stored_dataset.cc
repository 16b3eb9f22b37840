#include "coordinator/storage/stored_dataset.h"

#include "core/base/read_ahead.h"

namespace muster {

absl::StatusOr<StoredDataset> StoredDataset::Open(DatasetStore& store, const std::string& id,
                                                  Gone gone) {
  DatasetStore::Pin pin = store.AcquirePin(id);
  MUSTER_ASSIGN_OR_RETURN(
      Dataset dataset,
      Dataset::Fetch([&](const std::string& digest) { return store.Manifest(digest); }, id));
  return StoredDataset(std::move(dataset), store, std::move(pin), std::move(gone));
}

std::vector<bool> StoredDataset::Only(std::string_view column) const {
  std::vector<bool> wanted(columns().size());
  wanted[ColumnIndex(column)] = true;
  return wanted;
}

absl::StatusOr<std::string> StoredDataset::Read(int64_t block) const {
  absl::StatusOr<std::string> bytes = store_->Read(id(), BytesOf(block));
  absl::Status status = bytes.status();
  if (status.ok() && !verified_) status = Verify(block, *bytes);
  if (status.ok()) return bytes;
  store_->ForgetUploads(id());
  return status;
}

absl::Status StoredDataset::ForEachBlock(const Selection& rows, const std::vector<bool>& wanted,
                                         const Visit& visit) {
  // Blocks are too small to be worth passing between threads one at a time.
  constexpr int64_t kBundleBytes = 2 << 20;
  using Bundle = std::vector<std::string>;
  int64_t next = 0;
  ReadAhead<Bundle> reader(2, [&]() -> absl::StatusOr<std::optional<Bundle>> {
    if (next == blocks()) return std::nullopt;
    Bundle bundle;
    const int64_t limit = BytesOf(next).begin + kBundleBytes;
    for (; next < blocks() && BytesOf(next).begin < limit; ++next) {
      MUSTER_ASSIGN_OR_RETURN(bundle.emplace_back(), Read(next));
    }
    return bundle;
  });
  Block block;
  for (int64_t index = 0; index < blocks();) {
    if (gone_()) return absl::CancelledError("the client went away");
    MUSTER_ASSIGN_OR_RETURN(const Bundle bundle, reader.Next());
    for (const std::string& bytes : bundle) {
      if (const std::vector<uint64_t> ids = rows.Members(RowsOf(index)); !ids.empty()) {
        MUSTER_RETURN_IF_ERROR(Decode(index, bytes, wanted, block));
        MUSTER_RETURN_IF_ERROR(visit(block, ids));
      }
      ++index;
    }
  }
  verified_ = true;
  return absl::OkStatus();
}

}  // namespace muster
