#pragma once

#include <string>

#include "engine/api/tensors.h"

namespace muster {

// The bytes of a .safetensors file. Equal tensors give equal bytes.
std::string ToSafetensors(const Tensors& tensors);

// Its start, which each tensor's bytes follow.
std::string SafetensorsIndex(const Tensors& tensors);

// Fills `tensors` from such a file. Those of its names that begin with `prefix` must go on as
// theirs do.
absl::Status ReadSafetensors(std::string_view file, Tensors& tensors,
                             const std::string& prefix = "");

}  // namespace muster
