#pragma once

#include <cmath>

#include "engine/api/layers.h"

namespace muster {

// The regression losses: returns the MSE, MAE or Huber loss of one output, and replaces `output` by
// `weight` times its gradient. Huber's loss turns linear at an error of 1.
inline float DifferentiateNumber(Loss loss, float& output, float target, float weight) {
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
