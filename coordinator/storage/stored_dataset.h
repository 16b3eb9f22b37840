#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "coordinator/storage/dataset_store.h"
#include "core/wire/dataset.h"

namespace muster {

// A dataset of the DatasetStore, pinned for reading. It borrows the store, and one thread at a time
// may call it.
class StoredDataset : public Dataset {
 public:
  // Whether whoever asked for the work has gone away. Any thread may call it.
  using Gone = std::function<bool()>;
  using Visit = std::function<absl::Status(const Block&, std::span<const uint64_t> ids)>;

  static absl::StatusOr<StoredDataset> Open(DatasetStore& store, const std::string& id, Gone gone);

  const DatasetStore::Pin& pin() const { return pin_; }

  // A `wanted` mask for ForEachBlock that selects only `column`.
  std::vector<bool> Only(std::string_view column) const;

  // Calls `visit` on each block that holds some of `rows`, with their ids and the `wanted` columns.
  // `visit` may remove those ids from `rows`. The first call checks every block's digest.
  absl::Status ForEachBlock(const Selection& rows, const std::vector<bool>& wanted,
                            const Visit& visit);

 private:
  StoredDataset(Dataset dataset, DatasetStore& store, DatasetStore::Pin pin, Gone gone)
      : Dataset(std::move(dataset)), store_(&store), pin_(std::move(pin)), gone_(std::move(gone)) {}

  absl::StatusOr<std::string> Read(int64_t block) const;

  DatasetStore* store_;
  DatasetStore::Pin pin_;
  Gone gone_;
  bool verified_ = false;
};

}  // namespace muster
