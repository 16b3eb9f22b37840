#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <stop_token>
#include <utility>
#include <vector>

#include "core/base/stopwatch.h"
#include "core/order/ledger.h"
#include "core/order/step_plan.h"
#include "engine/api/engine.h"

// Batched inference: the loop that validation, testing and prediction share.
namespace muster {

// Returns the range of the samples that this member scores or predicts.
inline Range ShareOf(const Samples& samples, const Collective& group) {
  if (!samples.batches) return Range{0, samples.size()}.Part(group.rank(), group.size());
  const Range own = Range{0, samples.batches->count()}.Part(group.rank(), group.size());
  return {samples.batches->SamplesBefore(own.begin), samples.batches->SamplesBefore(own.end)};
}

// Applies a model to samples in their order. It keeps its buffers between calls, so one thread at a
// time may call it.
class Inference {
 public:
  explicit Inference(int64_t batch_rows = kInferenceRows)
      : batch_rows_(std::max<int64_t>(1, batch_rows)) {}

  // Calls `visit(batch)` on each batch of `share`, and returns the ledger of all their samples.
  template <typename Visit>
  absl::StatusOr<Ledger> ForEachBatch(Samples& samples, Range share, const std::stop_token& stop,
                                      const Visit& visit) {
    Ledger ledger;
    samples.Seek({share});
    int64_t announced = samples.lookahead() > 0 ? share.begin : share.end;
    for (int64_t begin = share.begin, ahead = 0; begin < share.end; --ahead) {
      if (stop.stop_requested()) return absl::CancelledError("stopped");
      const Stopwatch clock;
      for (; announced < share.end && ahead <= samples.lookahead(); ++ahead) {
        announced = ListBatch(samples, {announced, share.end});
        MUSTER_RETURN_IF_ERROR(samples.Announce(indexes_));
      }
      begin = ListBatch(samples, {begin, share.end});
      MUSTER_RETURN_IF_ERROR(samples.Gather(indexes_, batch_));
      batch_.MeasureLists();
      ledger.Add(batch_.ids);
      MUSTER_RETURN_IF_ERROR(visit(batch_));
      const std::optional<double> loss = std::exchange(loss_, std::nullopt);
      if (samples.on_batch) samples.on_batch(batch_.rows(), loss, clock.Seconds());
    }
    return ledger;
  }

  // Predicts each batch of `share`, calls `visit(batch, outputs)`, and returns the samples' ledger.
  template <typename Visit>
  absl::StatusOr<Ledger> Run(Engine& engine, Samples& samples, Range share,
                             const std::stop_token& stop, const Visit& visit) {
    return ForEachBatch(samples, share, stop, [&](const Batch& batch) {
      MUSTER_RETURN_IF_ERROR(engine.Predict(batch, outputs_));
      return visit(batch, std::span<const float>(outputs_));
    });
  }

  // A visitor may call this with its batch's mean loss, which is passed to Samples::on_batch.
  void NoteLoss(double loss) { loss_ = loss; }

 private:
  // Sets `indexes_` to the first batch of `rest`, and returns its end.
  int64_t ListBatch(const Samples& samples, Range rest) {
    const int64_t end =
        std::min(rest.end, samples.batches ? samples.batches->EndOfBatchWith(rest.begin)
                                           : rest.begin + batch_rows_);
    indexes_.resize(end - rest.begin);
    std::iota(indexes_.begin(), indexes_.end(), rest.begin);
    return end;
  }

  int64_t batch_rows_;
  std::optional<double> loss_;
  std::vector<int64_t> indexes_;
  std::vector<float> outputs_;
  Batch batch_;
};

}  // namespace muster
