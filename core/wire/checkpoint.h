#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "muster/v1/stored.pb.h"

// A checkpoint's bytes: the line "muster checkpoint VERSION", the header's size in 8 little-endian
// bytes, the header, a safetensors file, and the SHA-256 of all that in hex.
namespace muster {

// `append` adds the safetensors file, of `size` bytes.
std::string EncodeCheckpoint(const v1::CheckpointHeader& header, size_t size,
                             absl::FunctionRef<void(std::string&)> append);

struct DecodedCheckpoint {
  v1::CheckpointHeader header;
  std::string_view safetensors;  // Within the bytes.
};

// By its first bytes alone.
bool IsCheckpoint(std::string_view bytes);

// Damage is DATA_LOSS, and a newer format INVALID_ARGUMENT.
absl::StatusOr<DecodedCheckpoint> DecodeCheckpoint(std::string_view bytes);

}  // namespace muster
