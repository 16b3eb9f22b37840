#pragma once

#include <algorithm>
#include <numeric>
#include <span>
#include <stop_token>
#include <vector>

#include "core/ledger.h"
#include "core/step_plan.h"
#include "worker/engine/engine.h"

namespace muster {

// The samples that a member scores or predicts.
inline Range ShareOf(int64_t samples, const Collective& group) {
  return Range{0, samples}.Part(group.rank(), group.size());
}

// Applies a model to samples in their order. It keeps its buffers between calls.
class Inference {
 public:
  // Calls `visit(batch, outputs)` on each stretch of `share`, and returns the ledger of them all.
  template <typename Visit>
  absl::StatusOr<Ledger> Run(Engine& engine, Samples& samples, Range share,
                             const std::stop_token& stop, const Visit& visit) {
    constexpr int64_t kBatchRows = 1024;
    Ledger ledger;
    for (int64_t begin = share.begin; begin < share.end; begin += kBatchRows) {
      if (stop.stop_requested()) return absl::CancelledError("stopped");
      indexes_.resize(std::min(kBatchRows, share.end - begin));
      std::iota(indexes_.begin(), indexes_.end(), begin);
      MUSTER_RETURN_IF_ERROR(samples.Gather(indexes_, batch_));
      MUSTER_RETURN_IF_ERROR(engine.Predict(batch_, outputs_));
      ledger.Add(batch_.ids);
      MUSTER_RETURN_IF_ERROR(visit(batch_, std::span<const float>(outputs_)));
    }
    return ledger;
  }

 private:
  std::vector<int64_t> indexes_;
  std::vector<float> outputs_;
  Batch batch_;
};

}  // namespace muster
