#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/api/tensors.h"

// The files in which users bring their code: TorchScript, or torch.export's .pt2. This header needs
// no LibTorch.
namespace muster {

// The bytes of the files model.path and model.eval_path.
struct UserFiles {
  std::string program;
  std::string eval_program;  // May be empty.
};

// A loss or a metric, as Functions.Function in spec.proto describes it.
struct FunctionFile {
  std::string name;
  std::string program;
  std::vector<std::string> outputs;
};

// Whether the file is a .pt2.
bool IsExported(std::string_view file);

// Returns a copy of the TorchScript `file` that is in evaluation mode and has `weights`.
absl::StatusOr<std::string> ScriptWithWeights(std::string_view file, const Tensors& weights);

}  // namespace muster
