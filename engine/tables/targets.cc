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

double HeldOutTargets::LossOf(std::span<const float> outputs) const {
  constexpr float kNegligibleLogit = -16;
  double sum = 0;
  double total_weight = 0;
  for (size_t row = 0; row < weights.size(); ++row) {
    if (weights[row] == 0) continue;
    const std::span<const float> own = outputs.subspan(row * width, width);
    double row_loss = 0;
    if (loss == Loss::kCrossEntropy) {
      const float most = *std::ranges::max_element(own);
      double odds = 0;
      for (const float logit : own)
        odds += logit - most < kNegligibleLogit ? 0 : std::exp(logit - most);
      row_loss = most - own[static_cast<size_t>(values[row])] + std::log(odds);
    } else {
      for (const float* target = &values[row * width]; float output : own)
        row_loss += DifferentiateNumber(loss, output, *target++, 0) / static_cast<double>(width);
    }
    sum += weights[row] * row_loss;
    total_weight += weights[row];
  }
  return sum / total_weight;
}

}  // namespace muster
