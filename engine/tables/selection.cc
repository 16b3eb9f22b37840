#include "engine/tables/selection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace muster {
namespace {

// How far the logit of the likeliest answer leads that of the next, as a mean over the rows.
double MeanMargin(const HeldOutTargets& targets, std::span<const float> logits) {
  const size_t stride = targets.loss == Loss::kBce ? 1 : targets.width;
  double sum = 0;
  for (size_t first = 0; first < logits.size(); first += stride) {
    std::array<float, 2> top{};  // A lone logit is measured against 0.
    std::ranges::partial_sort_copy(logits.subspan(first, stride), top, std::greater());
    sum += std::abs(top[0] - top[1]);
  }
  return sum * static_cast<double>(stride) / static_cast<double>(logits.size());
}

}  // namespace

std::vector<double> ChooseShares(const HeldOutTargets& targets,
                                 std::span<const std::vector<float>> outputs,
                                 const OutputsCost& cost) {
  return ChooseGreedily(outputs, [&](std::span<const float> mean) {
    return std::pair(cost ? cost(mean) : 0, targets.LossOf(mean));
  });
}

double ChooseTemperature(const HeldOutTargets& targets, const std::vector<float>& logits) {
  // Half a row more, which the runner-up wins, does what Platt's softened labels do.
  const double surprise = MeanMargin(targets, logits) / 2;
  const auto cost = [&](double logarithm) {
    const double factor = std::exp(-logarithm);
    const double loss = targets.LossOf(WeightedSum({&logits, 1}, std::vector{factor}));
    // The rows flatter a model that was chosen on them, so the prior is wary of sharpening.
    const double deviation = logarithm < 0 ? 0.3 : 1;
    return loss * static_cast<double>(targets.weights.size()) + surprise * factor +
           std::pow(logarithm / deviation, 2) / 2;
  };
  double low = -2;
  double high = 4;
  for (int round = 0; round < 12; ++round) {
    const double middle = (low + high) / 2;
    (cost(middle - 1e-3) < cost(middle + 1e-3) ? high : low) = middle;
  }
  return std::exp((low + high) / 2);
}

}  // namespace muster
