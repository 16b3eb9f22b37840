#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "core/order/step_plan.h"
#include "engine/models/user/program.h"

namespace muster {

// The parameters, buffers and optimizer of a user's model. The programs' tensors become parts of a
// few flat ones, so that one call reduces or steps them all. Calls throw as LibTorch's do.
//
// A step's changes to the buffers are kept only by Apply. When a step is computed in several
// places, each buffer takes the mean of their changes, weighted by their samples.
class UserState {
 public:
  UserState(std::vector<ModelTensor> tensors, const std::set<at::ScalarType>& cast,
            const EngineSettings& settings, at::Device device);
  ~UserState();
  UserState(const UserState&) = delete;
  UserState& operator=(const UserState&) = delete;

  // What is summed over a step's places: all that Share writes, and then the gradients.
  const at::Tensor& sums() const { return sums_; }
  const at::Tensor& gradients() const { return slots_[static_cast<size_t>(Slot::kGradients)]; }
  at::Tensor shares() const { return sums_.narrow(0, 0, sums_.numel() - gradients().numel()); }
  // Where in the sums each trained parameter's gradient is, in order.
  std::vector<Range> GradientRanges() const;
  // Called with a parameter's index when a backward pass has finished its gradient.
  std::function<void(size_t)> on_gradient;

  // Adds to the sums which parameters were used, and how `rows` samples changed the buffers.
  void Share(int64_t rows);
  // Says that the sums are now those of all the places.
  void TakeShares() { shared_ = true; }
  // As Engine::Apply.
  bool Apply(const Update& update);
  // Forgets the step, but for its sums.
  void Revert();
  void Clear();

  // Fails if a program has written to a parameter, which no other place would hear of.
  void CheckParametersUnchanged() const;

  // Runs `pass`. If that leaves a buffer with new NaNs, undoes its changes and returns false.
  bool KeepingBuffersSound(const std::function<void()>& pass);

  Tensors Export(Slot slot) const;
  absl::Status Import(Slot slot, const Tensors& tensors);

 private:
  struct Trained {
    size_t tensor;
    Range range;  // In the slots.
  };

  // The buffers of one type.
  struct Pool {
    int64_t size = 0;
    at::Tensor live;
    at::Tensor kept;     // As of the last whole step.
    at::Tensor changes;  // In the sums.
  };

  struct Entry {
    std::string name;
    at::Tensor values;
    bool trained;
  };

  void Lay(const std::set<at::ScalarType>& cast);
  void Bind(const std::set<at::ScalarType>& cast);
  void KeepMeanChanges(float rows);
  double Norm() const;
  // These two clear the gradients that they use. The others are zero already.
  void Step(double lr, double scale);
  void StepRange(Range range, const Update& update, double scale) const;
  std::vector<Entry> EntriesOf(Slot slot) const;

  std::vector<ModelTensor> tensors_;
  OptimizerConfig optimizer_;
  at::Device device_;
  bool on_device_;  // Otherwise it has the fused engine's optimizer.
  int threads_;

  std::vector<at::Tensor> stored_;  // For each tensor, as of the last whole step.
  std::vector<int64_t> offsets_;    // For each tensor, in the slots or in its pool.
  std::vector<int64_t> versions_;   // For each tensor, autograd's count of writes to it at first.
  std::vector<Trained> trained_;
  std::map<at::ScalarType, Pool> pools_;
  std::array<at::Tensor, kSlots> slots_;  // Undefined for a moment that the optimizer lacks.
  at::Tensor sums_;

  // As in PyTorch, a parameter that a step does not use is not updated, and counts its own updates.
  std::vector<int64_t> updates_;
  std::vector<float>
      usage_;  // The samples that changed the buffers, and a flag for each parameter.
  bool shared_ = false;
};

}  // namespace muster
