#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "core/order/ledger.h"
#include "engine/api/collective.h"
#include "engine/api/optimizer.h"

// The StepQueue interface: the pipeline through which the training loop runs its steps.
namespace muster {

// The loss, sample weight and ledger of a step, summed over the whole group.
struct Tally {
  double loss = 0;
  double weight = 0;
  Ledger ledger;
  int next_exponent = 0;  // The exponent that the next step's reproducible sums should use.

  // The form in which a tally crosses an all-reduce. It leaves out the exponent.
  using Floats = std::array<float, 2 + Ledger::kLimbs>;

  Floats ToFloats() const {
    Floats floats = {static_cast<float>(loss), static_cast<float>(weight)};
    ledger.ToLimbs(std::span(floats).last<Ledger::kLimbs>());
    return floats;
  }

  static Tally FromFloats(const Floats& floats) {
    return {floats[0], floats[1], Ledger::FromLimbs(std::span(floats).last<Ledger::kLimbs>())};
  }
};

// What one member is to compute in a step.
struct StepRequest {
  std::span<const int64_t> positions;  // The positions in the pass that this member takes.
  std::span<const int64_t> indexes;    // The indexes of the samples at those positions.
  int64_t pass = 0;
  std::span<const Rate> rates;  // As in Update.
  int exponent = 0;             // Reproducible sums count in units of 2^exponent.
};

// The result of a step. The weights were updated if it was finite and its samples had any weight.
struct StepOutcome {
  Tally tally;
  bool finite = true;  // Whether the loss and the gradients were all finite.
  int64_t rows = 0;    // The number of samples that this member computed.
};

// Runs training steps in order, possibly several ahead of the caller. The engine's state is that of
// a whole step whenever every pushed step has been popped, or has failed. One thread at a time may
// call it.
class StepQueue {
 public:
  virtual ~StepQueue() = default;

  // Called for each new group, with no step under way. `updates` counts the optimizer steps so far.
  virtual absl::Status Begin(Collective& group, int64_t updates) = 0;
  // The most steps that may be under way.
  virtual int depth() const = 0;
  virtual absl::Status Push(const StepRequest& request) = 0;
  // Waits for the oldest step that is under way, and returns its outcome.
  virtual absl::StatusOr<StepOutcome> Pop() = 0;
};

}  // namespace muster
