#include "core/wire/block_format.h"

#include <algorithm>

#include "core/wire/messages.h"

namespace muster {
namespace {

template <typename Message>
absl::StatusOr<Message> FetchMessage(const FetchBlob& fetch, const std::string& digest) {
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes, fetch(digest));
  Message message;
  if (!message.ParseFromString(bytes) || message.format_version() == 0) {
    return Invalid("blob ", digest, " is not part of a dataset");
  }
  if (message.format_version() > kDatasetFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("blob ", digest, " has dataset format ", message.format_version(),
                     ", and this Muster reads up to ", kDatasetFormatVersion));
  }
  return message;
}

bool Fits(const v1::BlockColumn& column, v1::ColumnType type, int64_t rows) {
  if (type != v1::COLUMN_TYPE_TEXT) return column.numbers_size() == rows && column.codes().empty();
  return column.codes_size() == rows && std::ranges::all_of(column.codes(), [&](int32_t code) {
           return code >= BlockColumn::kMissing && code < column.words_size();
         });
}

absl::StatusOr<Block> Decode(const v1::Block& message, const v1::Manifest& manifest,
                             int64_t first_row) {
  const auto misfit = [&] {
    return absl::DataLossError(
        absl::StrCat("the block at row ", first_row + 1, " does not fit its manifest"));
  };
  if (message.first_row() != first_row || message.rows() <= 0 ||
      message.rows() > manifest.rows() - first_row ||
      message.columns_size() != manifest.columns_size()) {
    return misfit();
  }
  Block block{.rows = {first_row, first_row + message.rows()}};
  for (int c = 0; const v1::BlockColumn& column : message.columns()) {
    if (!Fits(column, manifest.columns(c++).type(), message.rows())) return misfit();
    const double* numbers = column.numbers().data();
    const int32_t* codes = column.codes().data();
    block.columns.push_back({.numbers = {numbers, numbers + column.numbers_size()},
                             .codes = {codes, codes + column.codes_size()},
                             .words = {column.words().begin(), column.words().end()}});
  }
  return block;
}

}  // namespace

std::string EncodeBlock(const Block& block) {
  v1::Block message;
  message.set_format_version(kDatasetFormatVersion);
  message.set_first_row(block.rows.begin);
  message.set_rows(block.rows.size());
  for (const BlockColumn& column : block.columns) {
    v1::BlockColumn& out = *message.add_columns();
    out.mutable_numbers()->Assign(column.numbers.begin(), column.numbers.end());
    out.mutable_codes()->Assign(column.codes.begin(), column.codes.end());
    out.mutable_words()->Assign(column.words.begin(), column.words.end());
  }
  return message.SerializeAsString();
}

absl::StatusOr<v1::Manifest> FetchManifest(const FetchBlob& fetch, const std::string& dataset) {
  MUSTER_ASSIGN_OR_RETURN(v1::Manifest manifest, FetchMessage<v1::Manifest>(fetch, dataset));
  if (manifest.rows() < 1 || manifest.columns().empty())
    return Invalid("blob ", dataset, " is not a dataset");
  return manifest;
}

std::vector<std::string> ColumnNames(
    const google::protobuf::RepeatedPtrField<v1::Column>& columns) {
  std::vector<std::string> names;
  for (const v1::Column& column : columns) names.push_back(column.name());
  return names;
}

absl::Status ForEachBlock(
    const FetchBlob& fetch, const v1::Manifest& manifest, const Split& split,
    const std::function<absl::Status(const Block&, std::span<const uint64_t> ids)>& visit) {
  int64_t row = 0;
  for (const std::string& digest : manifest.blocks()) {
    MUSTER_ASSIGN_OR_RETURN(const v1::Block message, FetchMessage<v1::Block>(fetch, digest));
    MUSTER_ASSIGN_OR_RETURN(const Block block, Decode(message, manifest, row));
    MUSTER_RETURN_IF_ERROR(visit(block, split.Members(block.rows)));
    row = block.rows.end;
  }
  if (row != manifest.rows()) return absl::DataLossError("the dataset lacks some of its blocks");
  return absl::OkStatus();
}

absl::Status EncodeSplit(const FetchBlob& fetch, const v1::Split& split, const Schema& schema,
                         const std::function<void(const EncodedRows&)>& visit) {
  MUSTER_ASSIGN_OR_RETURN(const v1::Manifest manifest, FetchManifest(fetch, split.dataset()));
  MUSTER_ASSIGN_OR_RETURN(const FeatureEncoder encoder,
                          FeatureEncoder::Create(schema, ColumnNames(manifest.columns())));
  EncodedRows rows;
  return ForEachBlock(fetch, manifest, FromMessage(split),
                      [&](const Block& block, std::span<const uint64_t> ids) {
                        if (ids.empty()) return absl::OkStatus();
                        MUSTER_RETURN_IF_ERROR(encoder.Encode(block, ids, rows));
                        visit(rows);
                        return absl::OkStatus();
                      });
}

}  // namespace muster
