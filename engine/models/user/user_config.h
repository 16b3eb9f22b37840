#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/data/schema.h"
#include "engine/api/engine.h"
#include "engine/api/model.h"
#include "engine/models/user/program/files.h"
#include "engine/train/scoring.h"

// Models that users bring, as TorchScript or as torch.export's .pt2.
namespace muster {

// What a job says of a user's model: its inputs, its output and its loss.
struct UserConfig {
  Schema schema;
  // The shape of one sample of each of the schema's features, if they are tensors. Otherwise it is
  // empty, and the model takes the features as one vector, with a one-hot run for a category.
  std::vector<std::vector<int64_t>> shapes;
  // The job's loss or, if that is the user's own, the one whose scores would suit the target.
  Loss loss = Loss::kMse;
  int64_t batch_size = 1;
  std::vector<std::string> arguments;  // For each of `shapes`: its argument's name, if it is given.
  std::optional<std::string> output;   // The name of the output to take, if it is given.
  bool named_io = true;                // See Schema.named_io in data.proto.

  std::vector<double> pads;  // For each of `shapes`: what pads its ragged lists.

  bool returns_loss = false;  // The model computes its own loss.
  std::optional<FunctionFile> loss_function;
  std::vector<FunctionFile> metrics;
  float smoothing = 0;
  int64_t ignore_index = -100;
  bool weighted = false;  // Samples have weights other than 1.

  std::vector<int64_t> target_shape;  // Of one sample of the schema's `targets`.
  std::optional<double> target_pad;

  bool predicts = false;                  // The job has no targets to score against.
  std::optional<std::string> raw_output;  // The output that a prediction asks for.

  // What fills up the shorter targets of a batch.
  double padding() const {
    return target_pad.value_or(indexes() ? static_cast<double>(ignore_index) : 0);
  }
  bool own_loss() const { return returns_loss || loss_function; }
  bool has_target() const { return schema.has_target() || !schema.targets.empty(); }
  // Whether the target is a tensor of classes, as a mask or a text is.
  bool indexes() const {
    return !schema.targets.empty() && schema.targets.front().dtype != "float32";
  }
};

struct UserEngineParts {
  std::unique_ptr<Engine> engine;
  // The schema's classes or, if the labels index the model's outputs, one class for each output.
  std::vector<std::string> classes;
  Loss scored_as = Loss::kModel;  // What the engine's predictions are to a Scorer.
  std::shared_ptr<Scorer::Extra> scores;
  TableModel::Prediction prediction;
};

// Loads the model, and tries it on a few samples in both modes, on the CPU.
absl::StatusOr<UserEngineParts> MakeUserEngine(const UserConfig& model,
                                               const EngineSettings& settings, UserFiles files);

}  // namespace muster
