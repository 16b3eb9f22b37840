#pragma once

#include <string>
#include <vector>

#include "engine/models/user/program.h"
#include "engine/models/user/user_config.h"

// What the tensors that a user's model returns mean; docs/torch-models.md gives the rules. All of
// it throws as LibTorch does.
namespace muster {

struct OutputReading {
  std::string name;            // Of the Output to take.
  int64_t width = 0;           // Its values for a sample.
  bool probabilities = false;  // Rather than logits.
};

// `outputs` are of `rows` samples, and were computed with gradients.
OutputReading ReadOutputs(const UserConfig& model, const std::vector<Output>& outputs,
                          int64_t rows);

// The classes that an output of this width stands for.
std::vector<std::string> ClassesOf(const UserConfig& model, int64_t width);

// The output as the loss takes it: in float32, with model.outputs() logits or numbers in each row.
at::Tensor Shaped(const UserConfig& model, const OutputReading& reading,
                  const std::vector<Output>& outputs, int64_t rows);

}  // namespace muster
