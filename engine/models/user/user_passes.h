#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/models/user/program/user_function.h"
#include "engine/models/user/user_inputs.h"
#include "engine/models/user/user_loss.h"
#include "engine/models/user/user_scores.h"

namespace muster {

// What a trial batch shows of one of a model's programs.
struct PassFindings {
  OutputReading reading;
  std::string loss_name;  // The output in which the model returns its loss, if it does.
  bool loss_by_row = true;
  Combining combining = Combining::kMean;
  std::optional<int64_t> ignore_index;  // Of a user's cross-entropy.
};

// The forward and backward passes of a user's model: it feeds rows of a batch to a Program, which
// it owns, and computes their loss. One thread at a time may call it. Calls throw as LibTorch's do,
// and an error says what the model was given.
class UserPasses {
 public:
  // Throws unless the program takes what the job gives. It borrows `model`.
  UserPasses(const UserConfig& model, std::unique_ptr<Program> program, at::Device device);

  int64_t most_rows() const { return program_->most_rows(); }

  // Finds which outputs to take, and what they mean. Call it before the calls below. Where autograd
  // cannot tell whether the output holds probabilities, `fallback` decides.
  void Probe(const Batch& batch, const OutputReading& fallback = {});
  // What Probe found. Setting it takes Probe's place, for another copy of the same program.
  const PassFindings& findings() const { return found_; }
  void set_findings(const PassFindings& findings) { found_ = findings; }

  // Adds the gradients of the loss's sum to those held, and returns that sum.
  LossSum Train(const Batch& batch, Range rows, bool bf16);
  // Returns the loss's sum, and computes no gradients.
  LossSum Measure(const Batch& batch, Range rows);
  // Returns the predictions in float32, by row, and adds to `scores` if they are active.
  // Predictions that no Scorer can read are then left out.
  at::Tensor Predict(const Batch& batch, Range rows, UserScores& scores);
  // Returns the prediction of a model whose target is all `value`, or nothing if it takes none.
  at::Tensor PredictGiven(const Batch& batch, float value);
  // Returns something that the model computes for each row, or nothing if there is none.
  at::Tensor ValuesByRow(const Batch& batch, Range rows);

 private:
  // A classifier's last operator is read from autograd's graph, which frozen weights do not make.
  std::vector<Output> RunWithGraph(const Batch& batch, Range rows);
  // Returns the user's loss, or nothing if the job has one of Muster's.
  std::optional<Output> UsersLoss(const std::vector<Output>& outputs, const Batch& batch,
                                  Range rows);
  LossSum LossOf(const std::vector<Output>& outputs, const Batch& batch, Range rows);
  void Score(const std::vector<Output>& outputs, const Batch& batch, Range rows,
             UserScores& scores);
  at::Tensor RawPrediction(const std::vector<Output>& outputs, int64_t rows) const;
  // Calls `pass` and then stores the buffers. It adds a description of the inputs to any error.
  void WithInputsInError(int64_t rows, const std::function<void()>& pass);

  const UserConfig& model_;
  std::unique_ptr<Program> program_;
  at::Device device_;
  UserInputs inputs_;
  std::optional<UserFunction> loss_;
  PassFindings found_;
};

}  // namespace muster
