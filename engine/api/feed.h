#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "core/order/step_plan.h"

namespace muster {

// The Feed interface: how training learns of the segments of a live source. Only the thread that
// trains may call it.
class Feed {
 public:
  virtual ~Feed() = default;

  // Says that `step` is the next to be made, and gives `plan` any segments that have come since the
  // last call. It is quick.
  virtual void Reach(int64_t step, StepPlan& plan) = 0;
  // Waits a moment for more segments, because training has run out.
  virtual absl::Status Wait() = 0;
  // Gives `plan` all the segments that there are by now, before training jumps to another step.
  virtual absl::Status Refresh(StepPlan& plan) = 0;

  // The step from which a checkpoint would let old segments go, or 0 if none is needed.
  virtual int64_t checkpoint_step() const = 0;
};

}  // namespace muster
