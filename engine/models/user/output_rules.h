#pragma once

#include <string>
#include <vector>

#include "engine/models/user/program.h"
#include "engine/models/user/user_config.h"

// The rules that pick one of the tensors that a user's model returns, and say what it means; see
// docs/torch-models.md. These functions throw as LibTorch does.
namespace muster {

// Which of a model's outputs to use, and how to read it.
struct OutputReading {
  std::string name;            // The name of the Output to take.
  int64_t width = 0;           // The number of values that it has for one sample.
  bool probabilities = false;  // Whether it holds probabilities rather than logits.
};

// Picks one of `outputs`, which must come from `rows` samples and be computed with gradients.
OutputReading ReadOutputs(const UserConfig& model, const std::vector<Output>& outputs,
                          int64_t rows);

// The classes that an output of this width stands for.
std::vector<std::string> ClassesOf(const UserConfig& model, int64_t width);

// The output as the loss takes it: in float32, with model.outputs() logits or numbers in each row.
at::Tensor OutputForLoss(const UserConfig& model, const OutputReading& reading,
                         const std::vector<Output>& outputs, int64_t rows);

}  // namespace muster
