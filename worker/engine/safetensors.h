#pragma once

#include <string>

#include "worker/engine/tensors.h"

namespace muster {

// The bytes of a .safetensors file. Equal tensors give equal bytes.
std::string ToSafetensors(const Tensors& tensors);

// Fills `tensors` from such a file, which must have just their names and shapes.
absl::Status ReadSafetensors(std::string_view file, Tensors& tensors);

}  // namespace muster
