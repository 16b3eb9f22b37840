#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/data/block.h"
#include "core/order/selection.h"
#include "muster/v1/data.pb.h"

// The stored form of a dataset, and of a selection of its rows.
namespace muster {

// Only what has ragged lists or images is written as version 2, so other datasets keep their ids.
inline constexpr uint32_t kDatasetFormatVersion = 1;
inline constexpr uint32_t kNewestDatasetFormatVersion = 2;

// A block is also the unit that the sharded shuffle deals out, so it is small. Changing this
// changes dataset ids.
inline constexpr int64_t kValuesPerBlock = int64_t{1} << 16;

// Returns a blob's bytes, checked against its digest.
using FetchBlob = std::function<absl::StatusOr<std::string>(const std::string& digest)>;

// A dataset's manifest: what and where its blocks are. It is immutable, so any thread may call it.
class Dataset {
 public:
  static absl::StatusOr<Dataset> Fetch(const FetchBlob& fetch, const std::string& id);

  const std::string& id() const { return id_; }
  const std::vector<Column>& columns() const { return columns_; }
  std::vector<std::string> ColumnNames() const;
  // The index of a column, or the number of columns if none has that name.
  size_t ColumnIndex(std::string_view column) const;

  int64_t rows() const { return first_rows_.back(); }
  int64_t blocks() const { return std::ssize(digests_); }
  Range RowsOf(int64_t block) const { return {first_rows_[block], first_rows_[block + 1]}; }
  // Where a block lies in the dataset's bytes, which are all its blocks end to end.
  Range BytesOf(int64_t block) const { return {offsets_[block], offsets_[block + 1]}; }
  int64_t bytes() const { return offsets_.back(); }
  const std::string& DigestOf(int64_t block) const { return digests_[block]; }

  // Fails unless `bytes` are those of the block.
  absl::Status Verify(int64_t block, std::string_view bytes) const;
  // Decodes a block's `bytes` into `out`, whose memory it reuses. It skips the columns that are not
  // `wanted`.
  absl::Status Decode(int64_t block, std::string_view bytes, const std::vector<bool>& wanted,
                      Block& out) const;

  // Fetches the rows that `split` selects from this dataset.
  absl::StatusOr<Selection> FetchSelection(const FetchBlob& fetch, const v1::Split& split) const;
  // How many rows of `selection` each block holds.
  std::vector<int64_t> RunSizes(const Selection& selection) const;

 private:
  std::string id_;
  std::vector<Column> columns_;
  std::vector<std::string> digests_;
  std::vector<int64_t> first_rows_ = {0};
  std::vector<int64_t> offsets_ = {0};
};

// Encodes a dataset's next block and lists it in `manifest`, whose columns the caller must set.
// Returns the block's bytes. `block` is left empty, and ready for the rows that follow.
// Pass the `columns` so far if any holds lists or images.
std::string EncodeBlock(Block& block, v1::Manifest& manifest, std::span<const Column> columns = {});
std::string EncodeSelection(const Selection& selection);

v1::Column ToMessage(const Column& column);
Column FromMessage(const v1::Column& message);

}  // namespace muster
