#pragma once

#include <cstdint>
#include <string>

#include "engine/api/tensors.h"

// Reads and writes tensors in the safetensors file format.
namespace muster {

// Returns the bytes of a .safetensors file. Equal tensors give equal bytes.
std::string ToSafetensors(const Tensors& tensors);

// Returns the header of a .safetensors file. The tensors' bytes follow it, in order.
std::string SafetensorsIndex(const Tensors& tensors);

// Whether a file must have just the tensors that are read from it, or may have more, or fewer.
enum class Having : uint8_t { kExactly, kAtLeast, kAtMost };

// Fills in the values of `tensors` from a .safetensors file. The file's tensors whose names begin
// with `prefix` must match `tensors` in type, in shape and in the rest of the name.
absl::Status ReadSafetensors(std::string_view file, Tensors& tensors,
                             const std::string& prefix = "", Having having = Having::kExactly);

}  // namespace muster
