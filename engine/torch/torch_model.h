#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "ATen/core/Tensor.h"
#include "engine/api/engine.h"
#include "engine/torch/torch_batch.h"
#include "engine/torch/torch_step.h"

namespace muster {

// The core of the torch engine: it owns a model's parameters and optimizer state on a device. A
// subclass adds its loss. Backward and Update read no value back, and take all that changes from
// tensors, so a graph can replay them. One thread at a time may call it. Calls throw as LibTorch's
// do.
class TorchModel {
 public:
  // `shapes` has the parameters' names and shapes. The first `layers` layers may have dropout.
  TorchModel(const Tensors& shapes, EngineSettings settings, float dropout, int layers);
  virtual ~TorchModel() = default;

  const EngineSettings& settings() const { return settings_; }
  at::Device device() const { return device_; }
  // All of a slot's tensors, end to end.
  const at::Tensor& Flat(Slot slot) const {
    return slot == Slot::kAverage ? average_ : slots_[static_cast<size_t>(slot)];
  }
  // The number of learning rates that Update takes: the optimizer's, and each of its groups'.
  int64_t rates() const { return 1 + std::ssize(settings_.optimizer.groups); }

  // Fails unless `batch` has the arrays that the model takes.
  virtual absl::Status Check(const Batch& batch) const = 0;

  int layers() const { return layers_; }
  // Writes one dropout key for each layer.
  void WriteDropoutKeys(int64_t pass, int64_t* keys) const;

  // Adds the weighted sum of the samples' gradients to those held, and returns the weighted sum of
  // their losses.
  at::Tensor Backward(const TorchBatch& batch) const;
  // Halves the rows that Backward takes at a time, after a batch of `rows` ran out of memory.
  // Returns false if it already took them one by one.
  bool HalveMicroBatch(int64_t rows);

  absl::Status Reduce(Collective& group, std::span<float> tally) const {
    if (group.size() == 1) return absl::OkStatus();
    group.BeginSum(Flat(Slot::kGradients), layout_);
    return group.Sum({}, tally);
  }

  // Sets the number of optimizer steps made so far.
  void SetUpdates(int64_t updates) const { updates_.fill_(updates); }
  // Steps the optimizer if `weight` is not zero and the loss and gradients are finite, and clears
  // the gradients. Returns whether they were finite.
  at::Tensor Update(const at::Tensor& loss, const at::Tensor& weight, const at::Tensor& lrs) const;

 protected:
  // The weighted sum of the samples' losses, in float32 or better.
  virtual at::Tensor LossOf(const TorchBatch& batch, at::ScalarType precision) const = 0;

  // The parameters, in the order of the constructor's `shapes`.
  const std::vector<at::Tensor>& parameters() const { return parameters_; }
  // Each row's embeddings side by side, with zeros for a slot of -1.
  at::Tensor Embed(const at::Tensor& slots) const;
  // Applies dropout. `x` has a row for each sample, whose units are counted through all its other
  // dimensions.
  at::Tensor Drop(const at::Tensor& x, const TorchBatch& batch, int64_t layer) const;

  // Calls `predict` without gradients on parts of `batch`, which are as large as memory allows.
  void InParts(const Batch& batch, const std::function<void(const TorchBatch&, Range)>& predict);

 private:
  // Adjacent parameters that are stepped alike.
  struct Stretch {
    Range range;
    StepRule rule;
  };

  void GroupParameters(const Tensors& shapes);

  EngineSettings settings_;
  at::Device device_;
  float dropout_;
  int layers_;
  std::array<at::Tensor, kSlots> slots_;
  at::Tensor average_;
  std::vector<Stretch> stretches_;
  std::vector<at::Tensor> parameters_;
  GradientLayout layout_;
  at::Tensor updates_;
  int64_t sparse_rows_ = 0;  // The rows of the table of embeddings, if it is stepped sparsely.
  int64_t training_rows_;
  int64_t predicting_rows_;
};

}  // namespace muster
