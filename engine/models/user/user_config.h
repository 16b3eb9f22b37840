#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/schema.h"
#include "engine/api/engine.h"

// Models that users bring, as TorchScript or as torch.export's .pt2.
namespace muster {

struct UserConfig {
  Schema schema;
  // Of one sample, for each of the schema's features if they are tensors. Otherwise there are none,
  // and the model takes the features as one vector, with a one-hot run for a category.
  std::vector<std::vector<int64_t>> shapes;
  Loss loss = Loss::kMse;
  int64_t batch_size = 1;
  std::vector<std::string> arguments;  // For each of `shapes`: its argument's name, if it is given.
  std::optional<std::string> output;   // The name of the output to take, if it is given.
  bool named_io = true;                // As in the message Schema.

  int outputs() const { return loss == Loss::kModel ? 1 : schema.outputs(); }
};

struct UserFiles {
  std::string program;
  std::string eval_program;  // May be empty.
};

struct UserEngineParts {
  std::unique_ptr<Engine> engine;
  // The schema's, or if the model gets its labels as they are, one for each of its outputs.
  std::vector<std::string> classes;
};

// Loads the model, and tries it on a few samples in both modes.
absl::StatusOr<UserEngineParts> MakeUserEngine(const UserConfig& model,
                                               const EngineSettings& settings, UserFiles files);

// Whether the file is a .pt2.
bool IsExported(std::string_view file);

// A TorchScript file again, in evaluation mode and with its engine's weights.
absl::StatusOr<std::string> ScriptWithWeights(std::string_view file, const Tensors& weights);

}  // namespace muster
