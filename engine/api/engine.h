#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/api/batch.h"
#include "engine/api/collective.h"
#include "engine/api/engine_settings.h"
#include "engine/api/layers.h"
#include "engine/api/samples.h"
#include "engine/api/step_queue.h"
#include "engine/api/tensors.h"

namespace muster {

// The sets of per-parameter tensors that make up an engine's state. SGD's momentum is the first
// moment, which also has whatever else an engine must remember.
enum class Slot : uint8_t { kWeights, kGradients, kFirstMoment, kSecondMoment };
inline constexpr size_t kSlots = 4;

struct Update {
  int64_t number = 1;  // Counts from 1, for Adam's bias correction.
  double lr = 0;
  double total_weight = 1;  // Of the global batch.
};

// Gradients as whole multiples of a unit, whose sums do not depend on their order.
struct FixedGradients {
  std::span<int64_t> values;
  double unit = 1;
};

// The usual number of samples that are scored or predicted at a time.
inline constexpr int64_t kInferenceRows = 1024;

// Computes with one replica of a model. A step is Accumulate, Reduce and Apply. One thread at a
// time.
class Engine {
 public:
  virtual ~Engine() = default;

  // The engine's own way to make the steps of a job that draws `draws` of `samples`, or null if it
  // has none. It borrows them and the engine.
  virtual std::unique_ptr<StepQueue> MakeSteps(Samples& /*samples*/, int64_t /*draws*/) {
    return nullptr;
  }

  // Whether a sample's output depends on the others of its batch, other than through BatchNorm.
  virtual bool couples_rows() const { return false; }

  // Adds the weighted sum of the samples' gradients to those held, and returns the weighted sum of
  // their losses. `pass` keys dropout.
  virtual absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) = 0;

  // The same, just before Reduce. An engine may begin to sum over `group` what it has finished.
  virtual absl::StatusOr<double> AccumulateFor(Collective& /*group*/, const Batch& batch,
                                               int64_t pass) {
    return Accumulate(batch, pass);
  }

  // Sums the gradients, and `tally` with them, over the group.
  virtual absl::Status Reduce(Collective& group, std::span<float> tally) = 0;

  // Steps the optimizer and clears the gradients. If they are not finite, it only clears them and
  // returns false.
  virtual absl::StatusOr<bool> Apply(const Update& update) = 0;

  virtual absl::Status ClearGradients() = 0;

  // The next two stand in for Accumulate and Reduce, on this many values.
  virtual int64_t gradient_count() const = 0;
  // Computes each batch alone and on one thread, sets its loss, and adds its gradients to `sums`.
  // Returns the largest magnitude of any of them, or infinity if one is not finite.
  virtual absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                                   std::span<double> losses,
                                                   FixedGradients sums) = 0;
  // Makes `sums` the gradients, and clears them.
  virtual absl::Status TakeGradients(FixedGradients sums) = 0;

  // The outputs without dropout, row by row.
  virtual absl::Status Predict(const Batch& batch, std::vector<float>& outputs) = 0;

  virtual absl::StatusOr<Tensors> Export(Slot slot) const = 0;
  virtual absl::Status Import(Slot slot, const Tensors& tensors) = 0;
};

}  // namespace muster
