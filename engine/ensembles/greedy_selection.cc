#include "engine/ensembles/greedy_selection.h"

#include <algorithm>
#include <cmath>

namespace muster {

std::vector<float> WeightedSum(std::span<const std::vector<float>> outputs,
                               std::span<const double> weights) {
  std::vector<float> sum(outputs.front().size());
  for (size_t candidate = 0; candidate < outputs.size(); ++candidate) {
    const auto weight = static_cast<float>(weights[candidate]);
    for (size_t i = 0; weight != 0 && i < sum.size(); ++i) sum[i] += weight * outputs[candidate][i];
  }
  return sum;
}

std::vector<double> ChooseGreedily(std::span<const std::vector<float>> outputs,
                                   const BlendCost& cost) {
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
      const auto [first, second] = cost(mean);
      // Unlike min, fmin makes a NaN the worst.
      costs.emplace_back(std::fmin(first, HUGE_VAL), std::fmin(second, HUGE_VAL));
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

}  // namespace muster
