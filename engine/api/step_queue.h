#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "core/base/status.h"
#include "core/order/ledger.h"
#include "engine/api/collective.h"

namespace muster {

// A step's sums over the whole group.
struct Tally {
  double loss = 0;
  double weight = 0;
  Ledger ledger;
  int next_exponent = 0;  // For the next step.

  // As it crosses an all-reduce, without the exponent.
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

// One member's part in a step.
struct StepOrder {
  std::span<const int64_t> positions;  // In the pass.
  std::span<const int64_t> indexes;    // Of the samples at those.
  int64_t pass = 0;
  double lr = 0;
  int exponent = 0;  // Of reproducible sums.
};

// The weights were updated if the step was finite and had any weight.
struct StepOutcome {
  Tally tally;
  bool finite = true;  // Both the loss and the gradients.
  int64_t rows = 0;    // This member's.
};

// Makes steps, in order. The engine's state is that of a whole step whenever each that was pushed
// has been popped, or has failed.
class StepQueue {
 public:
  virtual ~StepQueue() = default;

  // Called with no step under way, for each new group. The optimizer has made `updates`.
  virtual absl::Status Begin(Collective& group, int64_t updates) = 0;
  // The most steps that may be under way.
  virtual int depth() const = 0;
  virtual absl::Status Push(const StepOrder& order) = 0;
  // Waits for the oldest.
  virtual absl::StatusOr<StepOutcome> Pop() = 0;
};

}  // namespace muster
