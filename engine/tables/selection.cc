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

std::vector<float> WeightedSum(std::span<const std::vector<float>> outputs,
                               std::span<const double> weights) {
  std::vector<float> sum(outputs.front().size());
  for (size_t candidate = 0; candidate < outputs.size(); ++candidate) {
    const auto weight = static_cast<float>(weights[candidate]);
    for (size_t i = 0; weight != 0 && i < sum.size(); ++i) sum[i] += weight * outputs[candidate][i];
  }
  return sum;
}

std::vector<double> ChooseShares(const HeldOutTargets& targets,
                                 std::span<const std::vector<float>> outputs,
                                 const OutputsCost& cost) {
  constexpr int kRounds = 20;
  if (outputs.size() == 1) return {1};
  std::vector<double> counts(outputs.size());
  std::vector<double> shares;
  std::pair<double, double> lowest;
  std::vector<float> sum(outputs.front().size());
  std::vector<float> mean(sum.size());
  for (int round = 1; round <= kRounds; ++round) {
    std::vector<std::pair<double, double>> costs;
    for (const std::vector<float>& candidate : outputs) {
      for (size_t i = 0; i < sum.size(); ++i)
        mean[i] = (sum[i] + candidate[i]) / static_cast<float>(round);
      // Unlike min, fmin makes a NaN the worst.
      costs.emplace_back(cost ? std::fmin(cost(mean), HUGE_VAL) : 0,
                         std::fmin(targets.LossOf(mean), HUGE_VAL));
    }
    const auto best = std::ranges::min_element(costs) - costs.begin();
    ++counts[best];
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += outputs[best][i];
    if (round > 1 && costs[best] > lowest) continue;
    lowest = costs[best];
    shares = counts;
    for (double& share : shares) share /= round;
  }
  return shares;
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
