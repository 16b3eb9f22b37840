#pragma once

#include <optional>
#include <string>

#include "ATen/core/function_schema.h"

// Replacements for the operators whose rules differ between devices. With them, a model runs alike
// on any device, and keeps all its tensors there:
// - Lengths that an operator reads on the host are copied there, and those that it returns go back.
// - A recurrent layer in eval mode runs in train mode without dropout, or cuDNN has no gradient.
// - A recurrent layer is left out of autocast, under which it runs in unscaled float16 on a GPU,
//   and fails on a CPU that lacks bfloat16 instructions.
namespace muster {

// Returns the name of the operator to call in place of `schema`'s, if there is
// one. It has the same overload and arguments.
std::optional<std::string> AdaptedOperatorFor(const c10::FunctionSchema& schema);

}  // namespace muster
