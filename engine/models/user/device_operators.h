#pragma once

#include <optional>
#include <string>

#include "ATen/core/function_schema.h"

// Replacements for the operators that a GPU runs by other rules than a CPU. With them, a model that
// was saved on a CPU can keep all its tensors on the device:
// - Lengths that an operator reads on the host are copied there, and those that it returns go back.
// - A recurrent layer in eval mode runs in train mode without dropout, or cuDNN has no gradient.
// - A recurrent layer is left out of autocast, which would run it in float16, unscaled.
namespace muster {

// Returns the name of the operator to call on an accelerator in place of `schema`'s, if there is
// one. It has the same overload and arguments.
std::optional<std::string> DeviceOperatorFor(const c10::FunctionSchema& schema);

}  // namespace muster
