#pragma once

#include <stop_token>

#include "engine/api/scores.h"
#include "engine/forecast/forecasts.h"
#include "engine/train/inference.h"

// The evaluation of a forecaster on held-out windows: its validation loss, and its backtest.
namespace muster {

// Scores held-out windows by their loss alone, which takes no sampling.
class WindowLoss : public Validator {
 public:
  WindowLoss(Head head, const WindowShape& shape);

  absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                               const std::stop_token& stop) override;

 private:
  Head head_;
  Inference inference_;
};

// Scores the model's forecast of each window, and the naive and seasonal naive ones, on the points
// that are not gaps. Each member takes a share, and the group adds up sums. The result has no loss.
absl::StatusOr<Scores> Backtest(const Forecasts& forecasts, Collective& group,
                                const std::stop_token& stop);

}  // namespace muster
