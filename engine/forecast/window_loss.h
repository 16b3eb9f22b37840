#pragma once

#include <functional>
#include <span>
#include <stop_token>
#include <utility>

#include "engine/api/scores.h"
#include "engine/train/inference.h"

namespace muster {

// Scores held-out windows by their loss alone, which takes no forecast.
class WindowLoss : public Validator {
 public:
  // Gives the loss of one step's outputs. `level` is that of the window's HeadFrame, if it has one.
  using StepLoss = std::function<float(std::span<const float> outputs, float target, float level)>;

  WindowLoss(int steps, StepLoss loss) : loss_(std::move(loss)), inference_((1 << 15) / steps) {}

  absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                               const std::stop_token& stop) override;

 private:
  StepLoss loss_;
  Inference inference_;
};

}  // namespace muster
