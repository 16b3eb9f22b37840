#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/block.h"
#include "core/features.h"
#include "core/split.h"
#include "core/status.h"
#include "muster/v1/data.pb.h"

// A stored dataset: a Manifest message and its Block messages, each a blob.
namespace muster {

inline constexpr uint32_t kDatasetFormatVersion = 1;

// Returns a blob's bytes, checked against its digest.
using FetchBlob = std::function<absl::StatusOr<std::string>(const std::string& digest)>;

std::string EncodeBlock(const Block& block);

absl::StatusOr<v1::Manifest> FetchManifest(const FetchBlob& fetch, const std::string& dataset);

std::vector<std::string> ColumnNames(const google::protobuf::RepeatedPtrField<v1::Column>& columns);

// Calls `visit` on each block in turn, with the ids of its rows that are in `split`.
absl::Status ForEachBlock(
    const FetchBlob& fetch, const v1::Manifest& manifest, const Split& split,
    const std::function<absl::Status(const Block&, std::span<const uint64_t> ids)>& visit);

// Calls `visit` on the rows of `split`, in order and a block's worth at a time.
absl::Status EncodeSplit(const FetchBlob& fetch, const v1::Split& split, const Schema& schema,
                         const std::function<void(const EncodedRows&)>& visit);

}  // namespace muster
