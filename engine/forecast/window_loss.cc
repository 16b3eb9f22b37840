#include "engine/forecast/window_loss.h"

#include <array>

#include "engine/forecast/window_batch.h"

namespace muster {

absl::StatusOr<Scores> WindowLoss::Score(Engine& engine, Samples& samples, Collective& group,
                                         const std::stop_token& stop) {
  std::array<double, Ledger::kLimbs + 2> sums{};
  double& loss = sums[Ledger::kLimbs];
  double& points = sums.back();
  const auto add = [&](const Batch& batch, std::span<const float> outputs) {
    const int steps = batch.WidthOf(kTargetArray);
    MUSTER_ASSIGN_OR_RETURN(const float* targets, batch.Find<float>(kTargetArray, steps));
    MUSTER_ASSIGN_OR_RETURN(const float* observed, batch.Find<float>(kObservedArray, steps));
    const float* frames = batch.WidthOf(kFrameArray) == 0
                              ? nullptr
                              : *batch.Find<float>(kFrameArray, HeadFrame::kFloats);
    const size_t width = outputs.size() / (batch.rows() * steps);
    const double loss_before = loss;
    const double points_before = points;
    for (int64_t at = 0; at < batch.rows() * steps; ++at) {
      if (observed[at] == 0) continue;
      loss += loss_(outputs.subspan(at * width, width), targets[at],
                    frames == nullptr ? 1 : HeadFrame::At(frames, at / steps).level);
      ++points;
    }
    inference_.NoteLoss((loss - loss_before) / (points - points_before));
    return absl::OkStatus();
  };
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger,
                          inference_.Run(engine, samples, ShareOf(samples, group), stop, add));
  const auto limbs = std::span(sums).first<Ledger::kLimbs>();
  ledger.ToLimbs(limbs);
  MUSTER_RETURN_IF_ERROR(group.Sum(sums));
  return Scores{.ledger = Ledger::FromLimbs(limbs), .loss = loss / points};
}

}  // namespace muster
