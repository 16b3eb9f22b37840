#pragma once

#include <string>
#include <string_view>

#include "core/status.h"
#include "muster/v1/stored.pb.h"

// A checkpoint's bytes: the line "muster checkpoint VERSION", the header's size in 8 little-endian
// bytes, the header, a safetensors file, and the SHA-256 of all that in hex.
namespace muster {

std::string EncodeCheckpoint(const v1::CheckpointHeader& header, std::string_view safetensors);

struct DecodedCheckpoint {
  v1::CheckpointHeader header;
  std::string_view safetensors;  // Within the bytes.
};

// By its first bytes alone.
bool IsCheckpoint(std::string_view bytes);

// Damage is DATA_LOSS, and a newer format INVALID_ARGUMENT.
absl::StatusOr<DecodedCheckpoint> DecodeCheckpoint(std::string_view bytes);

}  // namespace muster
