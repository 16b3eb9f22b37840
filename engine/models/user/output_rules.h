#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/models/user/program/program.h"
#include "engine/models/user/user_config.h"

// The rules that pick among the tensors that a user's model returns, and say what they mean; see
// docs/torch-models.md. These functions throw as LibTorch does.
namespace muster {

// Which of a model's outputs is its prediction, and how to read it.
struct OutputReading {
  std::optional<std::string> name;  // A model that returns only its loss has none.
  Loss form = Loss::kModel;    // The loss that takes it row by row, or kModel if there is none.
  int64_t width = 0;           // The number of values that it has for one sample.
  bool probabilities = false;  // Whether it holds probabilities rather than logits.
  int64_t class_axis = 0;      // For a target of indexes: where the classes are, or 0 if unknown.
  bool soft_labels = false;    // It holds logits, and the target their classes' probabilities.
};

// In these functions, `outputs` come from `rows` samples.

// Returns the output in which a model returns its loss.
const Output& ChooseLossOutput(const UserConfig& model, const std::vector<Output>& outputs,
                               int64_t rows);

// Picks the prediction. `outputs` must be computed with gradients, `target` is UserInputs::Target,
// and `loss` is the user's own, or null.
OutputReading ReadOutputs(const UserConfig& model, const std::vector<Output>& outputs,
                          const at::Tensor& target, const Output* loss);

// The classes that the prediction stands for.
std::vector<std::string> ClassesOf(const UserConfig& model, const OutputReading& reading);

const Output& OutputNamed(const std::vector<Output>& outputs, const std::string& name);

// The prediction as the loss `reading.form` takes it: in float32, with the schema's number of
// logits or numbers in each row.
at::Tensor OutputByRow(const UserConfig& model, const OutputReading& reading,
                       const std::vector<Output>& outputs, int64_t rows);

// The prediction for a target of indexes: logits in float32, with the classes second.
at::Tensor OutputByClass(const OutputReading& reading, const std::vector<Output>& outputs);

}  // namespace muster
