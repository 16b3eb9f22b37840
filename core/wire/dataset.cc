#include "core/wire/dataset.h"

#include <algorithm>
#include <numeric>

#include "core/base/limits.h"
#include "core/data/packing.h"
#include "core/wire/digest.h"

namespace muster {
namespace {

template <typename Message>
absl::StatusOr<Message> ParseStored(std::string_view bytes, const std::string& digest) {
  Message message;
  if (!message.ParseFromString(bytes) || message.format_version() == 0) {
    return Invalid("blob ", digest, " is not part of a dataset");
  }
  if (message.format_version() > kNewestDatasetFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("blob ", digest, " has dataset format ", message.format_version(),
                     ", and this Muster reads up to ", kNewestDatasetFormatVersion));
  }
  return message;
}

bool DecodeRagged(const v1::BlockColumn& message, size_t rows, BlockColumn& out) {
  if (!UnpackNumbers(message.lengths(), rows, out.numbers)) return false;
  int64_t end = 0;
  for (const double length : out.numbers) {
    if (!(length >= 0) || length > kMaxRowValues) return false;
    out.ends.push_back(end += static_cast<int64_t>(length));
  }
  return UnpackNumbers(message.values(), end, out.numbers);
}

bool DecodeColumn(const v1::BlockColumn& message, const Column& column, size_t rows,
                  BlockColumn& out) {
  out.ends.clear();
  if (!message.lengths().empty()) return column.ragged && DecodeRagged(message, rows, out);
  if (!IsCoded(column.type))
    return UnpackNumbers(message.values(), rows * column.width, out.numbers);
  const auto& words = column.type == ColumnType::kImage ? message.images() : message.words();
  out.words.assign(words.begin(), words.end());
  return UnpackCodes(message.values(), rows, out.words.size(), out.codes);
}

// Returns whether the column needs the newest format version.
bool EncodeColumn(const BlockColumn& values, const Column& column, v1::BlockColumn& out) {
  out.set_values(values.is_text() ? PackCodes(values.codes) : PackNumbers(values.numbers));
  const bool images = column.type == ColumnType::kImage;
  (images ? out.mutable_images() : out.mutable_words())
      ->Assign(values.words.begin(), values.words.end());
  std::vector<double> lengths(values.ends.size());
  std::adjacent_difference(values.ends.begin(), values.ends.end(), lengths.begin());
  if (std::ranges::count(lengths, column.width) == std::ssize(lengths)) return images;
  out.set_lengths(PackNumbers(lengths));
  return true;
}

}  // namespace

absl::StatusOr<Dataset> Dataset::Fetch(const FetchBlob& fetch, const std::string& id) {
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes, fetch(id));
  MUSTER_ASSIGN_OR_RETURN(v1::Manifest manifest, ParseStored<v1::Manifest>(bytes, id));
  Dataset dataset;
  dataset.id_ = id;
  bool sound = !manifest.columns().empty() && !manifest.blocks().empty();
  for (const v1::Column& message : manifest.columns()) {
    const Column& column = dataset.columns_.emplace_back(FromMessage(message));
    sound &= column.width >= 1 && column.width <= kMaxRowValues;
  }
  for (v1::BlockEntry& block : *manifest.mutable_blocks()) {
    sound &= block.rows() > 0 && block.bytes() > 0;
    dataset.digests_.push_back(std::move(*block.mutable_digest()));
    dataset.first_rows_.push_back(dataset.first_rows_.back() + block.rows());
    dataset.offsets_.push_back(dataset.offsets_.back() + block.bytes());
  }
  if (!sound || dataset.rows() != manifest.rows() || dataset.rows() > kMaxRows) {
    return Invalid("blob ", id, " is not a dataset");
  }
  return dataset;
}

std::vector<std::string> Dataset::ColumnNames() const {
  std::vector<std::string> names;
  names.reserve(columns_.size());
  for (const Column& column : columns_) names.push_back(column.name);
  return names;
}

size_t Dataset::ColumnIndex(std::string_view column) const {
  return std::ranges::find(columns_, column, &Column::name) - columns_.begin();
}

absl::Status Dataset::Verify(int64_t block, std::string_view bytes) const {
  if (Digest(bytes) == digests_[block]) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the block at row ", first_rows_[block] + 1,
                                          " of dataset ", id_,
                                          " is damaged; submit the job again"));
}

absl::Status Dataset::Decode(int64_t block, std::string_view bytes, const std::vector<bool>& wanted,
                             Block& out) const {
  MUSTER_ASSIGN_OR_RETURN(const v1::Block message, ParseStored<v1::Block>(bytes, digests_[block]));
  out.rows = RowsOf(block);
  out.columns.resize(columns_.size());
  bool fits = message.first_row() == out.rows.begin && message.rows() == out.rows.size() &&
              message.columns_size() == std::ssize(columns_);
  for (int c = 0; fits && c < message.columns_size(); ++c) {
    if (wanted[c])
      fits = DecodeColumn(message.columns(c), columns_[c], message.rows(), out.columns[c]);
  }
  if (fits) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("the block at row ", out.rows.begin + 1, " does not fit its manifest"));
}

absl::StatusOr<Selection> Dataset::FetchSelection(const FetchBlob& fetch,
                                                  const v1::Split& split) const {
  if (split.selection().empty()) return Selection::All(rows());
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes, fetch(split.selection()));
  MUSTER_ASSIGN_OR_RETURN(const auto message, ParseStored<v1::Selection>(bytes, split.selection()));
  std::optional<Selection> selection = Selection::FromBits(rows(), message.bits());
  if (!selection) return absl::DataLossError("the split's rows do not fit its dataset");
  return *std::move(selection);
}

std::vector<int64_t> Dataset::RunSizes(const Selection& selection) const {
  std::vector<int64_t> sizes(blocks());
  for (int64_t block = 0; block < blocks(); ++block) sizes[block] = selection.Count(RowsOf(block));
  return sizes;
}

std::string EncodeBlock(Block& block, v1::Manifest& manifest, std::span<const Column> columns) {
  v1::Block message;
  message.set_format_version(kDatasetFormatVersion);
  message.set_first_row(block.rows.begin);
  message.set_rows(block.rows.size());
  const Column plain;
  for (size_t c = 0; BlockColumn& column : block.columns) {
    if (EncodeColumn(column, columns.empty() ? plain : columns[c++], *message.add_columns())) {
      message.set_format_version(kNewestDatasetFormatVersion);
    }
    column.ends.clear();
    column.numbers.clear();
    column.codes.clear();
    column.words.clear();
  }
  std::string bytes = message.SerializeAsString();
  manifest.set_format_version(std::max(manifest.format_version(), message.format_version()));
  manifest.set_rows(block.rows.end);
  v1::BlockEntry& entry = *manifest.add_blocks();
  entry.set_digest(Digest(bytes));
  entry.set_rows(static_cast<int32_t>(block.rows.size()));
  entry.set_bytes(static_cast<int32_t>(bytes.size()));
  block.rows.begin = block.rows.end;
  return bytes;
}

std::string EncodeSelection(const Selection& selection) {
  v1::Selection message;
  message.set_format_version(kDatasetFormatVersion);
  message.set_bits(selection.bits());
  return message.SerializeAsString();
}

v1::Column ToMessage(const Column& column) {
  v1::Column message;
  message.set_name(column.name);
  message.set_type(static_cast<v1::ColumnType>(column.type));
  if (column.type == ColumnType::kList) message.set_width(column.width);
  if (column.ragged) message.set_ragged(true);
  return message;
}

Column FromMessage(const v1::Column& message) {
  return {.name = message.name(),
          .type = static_cast<ColumnType>(message.type()),
          .width = message.has_width() ? message.width() : 1,
          .ragged = message.ragged()};
}

}  // namespace muster
