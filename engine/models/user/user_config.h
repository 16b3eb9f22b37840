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

// What a job says of a user's model: its inputs, its output and its loss.
struct UserConfig {
  Schema schema;
  // The shape of one sample of each of the schema's features, if they are tensors. Otherwise it is
  // empty, and the model takes the features as one vector, with a one-hot run for a category.
  std::vector<std::vector<int64_t>> shapes;
  Loss loss = Loss::kMse;
  int64_t batch_size = 1;
  std::vector<std::string> arguments;  // For each of `shapes`: its argument's name, if it is given.
  std::optional<std::string> output;   // The name of the output to take, if it is given.
  bool named_io = true;                // See Schema.named_io in data.proto.

  std::vector<double> pads;  // For each of `shapes`: what pads its ragged lists.

  int outputs() const { return loss == Loss::kModel ? 1 : schema.outputs(); }
};

// The bytes of the files model.path and model.eval_path.
struct UserFiles {
  std::string program;
  std::string eval_program;  // May be empty.
};

struct UserEngineParts {
  std::unique_ptr<Engine> engine;
  // The schema's classes or, if the labels index the model's outputs, one class for each output.
  std::vector<std::string> classes;
};

// Loads the model, and tries it on a few samples in both modes, on the CPU.
absl::StatusOr<UserEngineParts> MakeUserEngine(const UserConfig& model,
                                               const EngineSettings& settings, UserFiles files);

// Whether the file is a .pt2.
bool IsExported(std::string_view file);

// Returns a copy of the TorchScript `file` that is in evaluation mode and has `weights`.
absl::StatusOr<std::string> ScriptWithWeights(std::string_view file, const Tensors& weights);

}  // namespace muster
