#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/models/user/output_rules.h"
#include "engine/models/user/program.h"

namespace muster {

// The forward and backward passes of a user's model: it feeds rows of a batch to a Program, which
// it owns, and checks what that returns. One thread at a time may call it. Calls throw as
// LibTorch's do, and an error says what the model was given.
class UserPasses {
 public:
  // Throws unless the program takes what the job gives. It borrows `model`.
  UserPasses(const UserConfig& model, std::unique_ptr<Program> program, at::Device device);

  int64_t most_rows() const { return program_->most_rows(); }

  // Finds which output to take, and what it means. Call it before Train and Predict. Where autograd
  // cannot tell whether the output holds probabilities, `fallback` decides.
  const OutputReading& Probe(const Batch& batch, const OutputReading& fallback = {});
  // What Probe found. Setting it takes Probe's place, for another copy of the same program.
  const OutputReading& reading() const { return reading_; }
  void set_reading(const OutputReading& reading) { reading_ = reading; }
  // Adds the weighted sum of the samples' gradients to those held, and returns the weighted sum of
  // their losses.
  at::Tensor Train(const Batch& batch, Range rows, bool bf16);
  // Returns the outputs in float32, by row.
  at::Tensor Predict(const Batch& batch, Range rows);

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
    std::optional<double> pad;  // Only for a ragged list.
    at::Tensor spare;           // The memory of the last copy of an image.
  };

  void ListInputs();
  void MatchArguments();
  void CheckArgument(Input& input) const;
  std::string Describe(const Input& input) const;

  at::Tensor FeatureVector(const Batch& batch, Range rows) const;
  // Returns an input's values on the host. They may borrow the batch.
  at::Tensor ValuesOf(const Input& input, const Batch& batch, Range rows) const;
  // Copies them to the device, because the model may change them.
  at::Tensor CopyOf(Input& input, const at::Tensor& values) const;
  size_t ArgumentOfTarget(const std::vector<size_t>& free) const;
  // With `tracked`, autograd follows the inputs too.
  std::vector<Output> Run(const Batch& batch, Range rows, bool tracked = false);
  at::Tensor Forward(const Batch& batch, Range rows);
  // Calls `pass`, and adds a description of the inputs to any error that it throws.
  at::Tensor WithInputsInError(int64_t rows, const std::function<at::Tensor()>& pass) const;

  const UserConfig& model_;
  InputShape shape_;
  std::unique_ptr<Program> program_;
  at::Device device_;
  std::vector<Input> inputs_;
  OutputReading reading_;
  at::Tensor labels_;  // Each class's number in the data, if the model takes labels by value.
  // Where each number and each one-hot slot is in the feature vector.
  std::vector<int> number_places_;
  std::vector<int> slot_places_;
};

}  // namespace muster
