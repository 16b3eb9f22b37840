#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/models/user/program/program.h"
#include "engine/models/user/user_config.h"

namespace muster {

// Turns rows of a batch into the arguments of a user's model, and into its target. One thread at a
// time may call it. Calls throw as LibTorch's do.
class UserInputs {
 public:
  // Throws unless `arguments` take what the job gives. It borrows `model`.
  UserInputs(const UserConfig& model, std::vector<Program::Argument> arguments, at::Device device);

  // Returns copies on the device, because the model may change them.
  std::vector<at::Tensor> Arguments(const Batch& batch, Range rows);

  // Returns the target on the host, with each class as its index. It may borrow the batch. In a job
  // that has no target, that is the first input.
  at::Tensor Target(const Batch& batch, Range rows) const;
  // Returns the target as a user's code expects it: labels that are whole numbers are themselves.
  at::Tensor TargetAsGiven(const Batch& batch, Range rows) const;

  // The place among the arguments that the target has, if the model takes it.
  std::optional<size_t> target_argument() const {
    return inputs_.back().target ? std::optional(inputs_.back().argument) : std::nullopt;
  }

  // Call it if the schema's classes may change.
  void ForgetLabels() { labels_.clear(); }

  // Says what the model is given, for an error.
  std::string Describe() const;

 private:
  // One of the tensors that the job gives.
  struct Input {
    std::string column;          // Empty for the feature vector.
    std::vector<int64_t> sizes;  // The shape of one sample.
    at::ScalarType type = at::kFloat;
    int64_t offset = 0;  // Where it starts in a row's numbers, or which ragged list it is.
    bool target = false;
    std::string wanted;  // The name of its argument, if the job gives one.
    size_t argument = 0;
    bool image = false;
    std::optional<double> pad;  // Only for a ragged list that is not the target.
    at::Tensor spare;           // The memory of the last copy of an image.
  };

  void ListInputs();
  void MatchArguments();
  size_t ArgumentOfTarget(const std::vector<size_t>& free) const;
  void CheckArgument(Input& input) const;
  std::string Describe(const Input& input) const;

  at::Tensor FeatureVector(const Batch& batch, Range rows) const;
  // Returns an input's values on the host. They may borrow the batch.
  at::Tensor ValuesOf(const Input& input, const Batch& batch, Range rows) const;
  at::Tensor CopyOf(Input& input, const at::Tensor& values) const;

  const UserConfig& model_;
  InputShape shape_;
  std::vector<Program::Argument> arguments_;
  at::Device device_;
  std::vector<Input> inputs_;
  mutable std::vector<double> labels_;  // Each class's number in the data, once that is needed.
  // Where each number and each one-hot slot is in the feature vector.
  std::vector<int> number_places_;
  std::vector<int> slot_places_;
};

}  // namespace muster
