#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/api/engine.h"
#include "engine/models/user/program/program.h"

namespace muster {

// Owns the parameters, buffers and optimizer state of a user's model. The programs' tensors become
// parts of a few flat ones, so that one call reduces or steps them all. One thread at a time may
// call it. Calls throw as LibTorch's do.
//
// A step's changes to the buffers are kept only by Apply. When a step is split among members, or
// among a reproducible job's micro-batches, each buffer takes the mean of their changes, weighted
// by their samples.
class UserState {
 public:
  UserState(std::vector<ModelTensor> tensors, const std::set<at::ScalarType>& cast,
            const EngineSettings& settings, at::Device device);
  ~UserState();
  UserState(const UserState&) = delete;
  UserState& operator=(const UserState&) = delete;

  // All that is summed over a step's members or micro-batches: shares(), which Share writes, and
  // then gradients().
  const at::Tensor& sums() const { return sums_; }
  const at::Tensor& gradients() const { return slots_[static_cast<size_t>(Slot::kGradients)]; }
  at::Tensor shares() const { return sums_.narrow(0, 0, sums_.numel() - gradients().numel()); }
  // Where in gradients() each trained parameter's are, in order.
  std::vector<GradientMatrix> GradientMatrices() const;
  // Called with a parameter's index when a backward pass has finished its gradient.
  std::function<void(size_t)> on_gradient;

  // Adds to the sums which parameters were used, and how `rows` samples changed the buffers.
  void Share(int64_t rows);
  // Notes that sums() will hold the totals of the whole step, which Apply is then to use.
  void TakeShares() { shared_ = true; }
  // Does what Engine::Apply does.
  bool Apply(const Update& update);
  // Undoes the step's changes to the buffers, and forgets which parameters it used. It keeps
  // sums().
  void Revert();
  // Reverts, and zeroes sums().
  void Clear();

  // Throws if a program has written to a parameter, a change that no other member would see.
  void CheckParametersUnchanged() const;

  // Runs `pass`. If that leaves a buffer with new NaNs, undoes its changes and returns false.
  bool RunAndUndoIfNan(const std::function<void()>& pass);

  // Unless `whole`, the weights leave out the frozen ones that the model's file gives.
  Tensors Export(Slot slot, bool whole) const;
  absl::Status Import(Slot slot, bool whole, const Tensors& tensors);

 private:
  // A parameter that the optimizer steps.
  struct Trained {
    size_t tensor;  // Its index in `tensors_`.
    Range range;    // Where it is in each of `slots_`.
    StepRule rule;
  };

  // The buffers of one type.
  struct Pool {
    int64_t size = 0;
    at::Tensor live;     // The values that the programs compute with.
    at::Tensor kept;     // The values as of the last whole step.
    at::Tensor changes;  // The pool's part of `sums_`.
    at::Tensor average;  // Only with a moving average. Whole numbers are copied to it.
  };

  // A tensor that Export and Import copy.
  struct Entry {
    std::string name;
    at::Tensor values;
    bool trained;
  };

  void FindRules();
  // Gives each tensor its offset, and allocates the slots, the pools and the sums.
  void AllocateFlatTensors(const std::set<at::ScalarType>& cast);
  // Moves the programs' tensors into the flat ones, and hooks their gradients.
  void Bind(const std::set<at::ScalarType>& cast);
  void KeepMeanChanges(float rows);
  double Norm() const;
  // Step and StepRange clear the gradients that they use. All other gradients are zero already.
  void Step(const Update& update, double scale);
  void StepRange(Range range, const StepArgs& step, double scale) const;
  void MoveAverage(double share) const;
  at::Tensor AverageOf(size_t tensor) const;
  std::vector<Entry> EntriesOf(Slot slot, bool whole) const;

  std::vector<ModelTensor> tensors_;
  OptimizerConfig optimizer_;
  at::Device device_;
  bool on_device_;  // If false, the fused engine's optimizer does the step.
  int threads_;
  bool keeps_frozen_;

  std::vector<at::Tensor> stored_;  // Each tensor's values as of the last whole step.
  std::vector<int64_t> offsets_;    // Each tensor's offset in the slots or in its pool.
  std::vector<int64_t> versions_;   // Autograd's count of writes to each tensor, as of loading.
  std::vector<Trained> trained_;
  std::map<at::ScalarType, Pool> pools_;
  std::array<at::Tensor, kSlots> slots_;  // Undefined for a moment that the optimizer lacks.
  at::Tensor sums_;
  at::Tensor average_;  // Of the trained parameters, if the optimizer's settings ask for it.

  // Each trained parameter's count of updates. As in PyTorch, a step that does not use a parameter
  // does not update it.
  std::vector<int64_t> updates_;
  // The number of samples that changed the buffers, and then a flag for each parameter that was
  // used.
  std::vector<float> usage_;
  bool shared_ = false;  // Whether TakeShares was called in this step.
};

}  // namespace muster
