#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/models/user/program/program.h"

namespace muster {

// A user's loss or metric: a small Program that takes some of a model's outputs, and the target.
// One thread at a time may call it. Calls throw as LibTorch's do, and an error names the function.
class UserFunction {
 public:
  UserFunction(const FunctionFile& file, at::Device device);

  const std::string& name() const { return name_; }
  // The names of the model's outputs that it takes.
  const std::vector<std::string>& outputs() const { return outputs_; }

  // Casts the tensors to its own device and types. `target` has a row for each sample.
  Output Call(const std::vector<Output>& outputs, const at::Tensor& target);

 private:
  std::string name_;
  std::vector<std::string> outputs_;
  at::Device device_;
  std::unique_ptr<Program> program_;
};

}  // namespace muster
