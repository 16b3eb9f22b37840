#pragma once

#include <algorithm>
#include <cmath>

#include "engine/api/layers.h"

namespace muster {

// Returns the MSE, MAE, Huber or binary cross-entropy loss of one output, and replaces `output` by
// `weight` times its gradient. Huber's loss turns linear at an error of 1.
inline float DifferentiateNumber(Loss loss, float& output, float target, float weight) {
  if (loss == Loss::kBce) {
    const float logit = output;
    const float odds = std::exp(-std::abs(logit));  // Of the less likely label.
    output = weight * ((logit < 0 ? odds : 1) / (1 + odds) - target);
    return std::max(logit, 0.0F) - logit * target + std::log1p(odds);
  }
  const float error = output - target;
  const float size = std::abs(error);
  if (loss == Loss::kMse) {
    output = weight * 2 * error;
    return error * error;
  }
  if (loss == Loss::kHuber && size < 1) {
    output = weight * error;
    return error * error / 2;
  }
  output = error == 0 ? 0 : std::copysign(weight, error);
  return loss == Loss::kMae ? size : size - 0.5F;
}

}  // namespace muster
