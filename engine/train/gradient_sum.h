#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "engine/api/engine.h"

namespace muster {

// Gradient accumulation and all-reduce: the part of a step that leaves the global batch's gradients
// in the engine, which it borrows. One thread at a time may call it.
class GradientSum {
 public:
  virtual ~GradientSum() = default;

  // `slice` is this member's part of the batch, and holds the samples at `positions` of the pass.
  virtual absl::StatusOr<Tally> Compute(const Batch& slice, std::span<const int64_t> positions,
                                        int64_t pass, Collective& group, int exponent) = 0;
};

// Returns a GradientSum that adds floats, in an order that depends on the members and threads.
std::unique_ptr<GradientSum> MakeFloatSum(Engine& engine);

// Returns a GradientSum whose bits do not depend on the members or their threads. Position p
// belongs to micro-batch p % MicroBatches, and a slice must hold whole micro-batches. Each is
// computed alone, and they are added as multiples of 2^exponent. If that unit does not suit the
// gradients, the step is computed again with one that does.
std::unique_ptr<GradientSum> MakeExactSum(Engine& engine, int64_t batch_size);

// Returns the number of micro-batches in a reproducible step, which divides the number of shards.
// Changing it changes results.
int MicroBatches(int64_t batch_size);

}  // namespace muster
