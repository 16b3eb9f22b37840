#pragma once

#include <string>

#include "worker/engine/model.h"

namespace muster {

// The bytes of a .safetensors file. Equal tensors give equal bytes.
std::string ToSafetensors(const Tensors& tensors);

}  // namespace muster
