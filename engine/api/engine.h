#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <numeric>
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

// The Engine interface: the compute backend that does a model's forward pass, backward pass and
// optimizer step.
namespace muster {

// The sets of per-parameter tensors that make up an engine's state. kFirstMoment also holds SGD's
// momentum, and whatever else an engine must remember between steps.
enum class Slot : uint8_t { kWeights, kGradients, kFirstMoment, kSecondMoment, kAverage };
// The number of slots that an optimizer step works on. kAverage, the moving average of the unfrozen
// weights, exists only if the optimizer's settings ask for it.
inline constexpr size_t kSlots = 4;

// Gradients in fixed point: whole multiples of `unit`, whose sums do not depend on their order.
struct FixedGradients {
  std::span<int64_t> values;
  double unit = 1;
};

// The usual number of samples that are scored or predicted at a time.
inline constexpr int64_t kInferenceRows = 1024;

// One replica of a model, which owns its weights, gradients and optimizer state. A step is
// Accumulate, Reduce and Apply. One thread at a time may call it.
class Engine {
 public:
  virtual ~Engine() = default;

  // Returns the engine's own StepQueue for a job that will draw `draws` samples in all, or null if
  // it has none. The queue borrows `samples` and the engine.
  virtual std::unique_ptr<StepQueue> MakeSteps(Samples& /*samples*/, int64_t /*draws*/) {
    return nullptr;
  }

  // Whether a sample's output depends on the others of its batch, other than through BatchNorm.
  virtual bool couples_rows() const { return false; }

  // Whether its loss is of a whole batch, and cannot be put together from those of the batch's
  // parts.
  virtual bool needs_whole_batches() const { return false; }

  // Adds the weighted sum of the samples' gradients to those held, and returns the weighted sum of
  // their losses. `pass` keys dropout.
  virtual absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) = 0;

  // Does what Accumulate does, when Reduce comes next. An engine may start to all-reduce over
  // `group` the gradients that it has finished.
  virtual absl::StatusOr<double> AccumulateFor(Collective& /*group*/, const Batch& batch,
                                               int64_t pass) {
    return Accumulate(batch, pass);
  }

  // What the loss of `batch` is to be divided by. That was the last batch to be accumulated, or the
  // one at `index` in the last call of AccumulateExactly.
  virtual double WeightOf(const Batch& batch, size_t /*index*/) const {
    return std::reduce(batch.weights.begin(), batch.weights.end());
  }

  // Sums the gradients, and `tally` with them, over the group.
  virtual absl::Status Reduce(Collective& group, std::span<float> tally) = 0;

  // Steps the optimizer and clears the gradients. If they are not finite, it only clears them and
  // returns false.
  virtual absl::StatusOr<bool> Apply(const Update& update) = 0;

  virtual absl::Status ClearGradients() = 0;

  // The number of values in this engine's FixedGradients. In a reproducible job, AccumulateExactly,
  // a sum of those values over the group, and TakeGradients replace Accumulate and Reduce.
  virtual int64_t gradient_count() const = 0;
  // Computes each batch alone and on one thread, puts its loss in `losses`, and adds its gradients
  // to `sums`. Returns the largest magnitude of any gradient, or infinity if one is not finite.
  virtual absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                                   std::span<double> losses,
                                                   FixedGradients sums) = 0;
  // Sets the engine's gradients from `sums`, and clears `sums`.
  virtual absl::Status TakeGradients(FixedGradients sums) = 0;

  // Sets `outputs` to the model's outputs without dropout, row by row.
  virtual absl::Status Predict(const Batch& batch, std::vector<float>& outputs) = 0;

  // The shape of one row's outputs in the last Predict, for a model whose outputs may have any.
  virtual std::vector<int64_t> output_shape() const { return {}; }

  // Export copies one slot's tensors out of the engine, and Import replaces them.
  virtual absl::StatusOr<Tensors> Export(Slot slot) const = 0;
  virtual absl::Status Import(Slot slot, const Tensors& tensors) = 0;
  // These two do that for the weights, but for frozen ones that the model's file gives anyway.
  virtual absl::StatusOr<Tensors> ExportUnfrozen() const { return Export(Slot::kWeights); }
  virtual absl::Status ImportUnfrozen(const Tensors& tensors) {
    return Import(Slot::kWeights, tensors);
  }
};

}  // namespace muster
