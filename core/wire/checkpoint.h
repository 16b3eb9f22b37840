#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "muster/v1/stored.pb.h"

// The checkpoint file format: the line "muster checkpoint VERSION", the header's size in 8
// little-endian bytes, the header, a safetensors file, and the SHA-256 of all that in hex.
namespace muster {

// Returns a checkpoint's bytes. `append` must add the safetensors file, of `size` bytes, to the
// string that it is given.
std::string EncodeCheckpoint(const v1::CheckpointHeader& header, size_t size,
                             absl::FunctionRef<void(std::string&)> append);

struct DecodedCheckpoint {
  v1::CheckpointHeader header;
  std::string_view safetensors;  // Points into the bytes that were decoded.
};

// Whether `bytes` begin as a checkpoint does. It checks nothing else.
bool IsCheckpoint(std::string_view bytes);

// Fails with DATA_LOSS if the bytes are damaged, and with INVALID_ARGUMENT if their format is
// newer.
absl::StatusOr<DecodedCheckpoint> DecodeCheckpoint(std::string_view bytes);

}  // namespace muster
