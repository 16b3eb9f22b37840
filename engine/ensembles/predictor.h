#pragma once

#include <absl/status/status.h>

#include "engine/api/engine.h"

namespace muster {

// The base of an engine that only predicts. It has no weights unless a subclass gives it some.
class Predictor : public Engine {
 public:
  absl::StatusOr<double> Accumulate(const Batch& /*batch*/, int64_t /*pass*/) final {
    return CannotTrain();
  }
  absl::Status Reduce(Collective& /*group*/, std::span<float> /*tally*/) final {
    return CannotTrain();
  }
  absl::StatusOr<bool> Apply(const Update& /*update*/) final { return CannotTrain(); }
  absl::Status ClearGradients() final { return CannotTrain(); }
  int64_t gradient_count() const final { return 0; }
  absl::StatusOr<double> AccumulateExactly(std::span<const Batch> /*batches*/, int64_t /*pass*/,
                                           std::span<double> /*losses*/,
                                           FixedGradients /*sums*/) final {
    return CannotTrain();
  }
  absl::Status TakeGradients(FixedGradients /*sums*/) final { return CannotTrain(); }
  absl::StatusOr<Tensors> Export(Slot /*slot*/) const override { return CannotTrain(); }
  absl::Status Import(Slot /*slot*/, const Tensors& /*tensors*/) override { return CannotTrain(); }

 private:
  static absl::Status CannotTrain() { return absl::UnimplementedError("the model only predicts"); }
};

}  // namespace muster
