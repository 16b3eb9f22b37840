#include "engine/tables/targets.h"

#include <algorithm>
#include <cmath>

#include "core/base/status.h"
#include "engine/fused/kernels/number_loss.h"

namespace muster {

absl::Status HeldOutTargets::Add(const Batch& batch) {
  const int each = loss == Loss::kCrossEntropy ? 1 : width;
  MUSTER_ASSIGN_OR_RETURN(const float* more, batch.Find<float>(kTargetArray, each));
  values.insert(values.end(), more, more + batch.rows() * each);
  weights.insert(weights.end(), batch.weights.begin(), batch.weights.end());
  return absl::OkStatus();
}

double HeldOutTargets::LossOfRow(std::span<const float> outputs, size_t row) const {
  constexpr float kNegligibleLogit = -16;
  const std::span<const float> own = outputs.subspan(row * width, width);
  double sum = 0;
  if (loss == Loss::kCrossEntropy) {
    const float most = *std::ranges::max_element(own);
    for (const float logit : own)
      sum += logit - most < kNegligibleLogit ? 0 : std::exp(logit - most);
    return most - own[static_cast<size_t>(values[row])] + std::log(sum);
  }
  for (const float* target = &values[row * width]; float output : own)
    sum += DifferentiateNumber(loss, output, *target++, 0);
  return sum / width;
}

double HeldOutTargets::LossOf(std::span<const float> outputs) const {
  double sum = 0;
  double total_weight = 0;
  for (size_t row = 0; row < weights.size(); ++row) {
    if (weights[row] == 0) continue;
    sum += weights[row] * LossOfRow(outputs, row);
    total_weight += weights[row];
  }
  return sum / total_weight;
}

}  // namespace muster
