#include "engine/tables/selection.h"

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

std::vector<double> ChooseShares(const HeldOutTargets& targets,
                                 std::span<const std::vector<float>> outputs) {
  constexpr int kRounds = 20;
  std::vector<double> shares(outputs.size());
  std::vector<float> sum(outputs.front().size());
  std::vector<float> mean(sum.size());
  for (int round = 1; round <= kRounds; ++round) {
    size_t best = 0;
    double lowest = HUGE_VAL;
    for (size_t candidate = 0; outputs.size() > 1 && candidate < outputs.size(); ++candidate) {
      for (size_t i = 0; i < sum.size(); ++i)
        mean[i] = (sum[i] + outputs[candidate][i]) / static_cast<float>(round);
      if (const double loss = targets.LossOf(mean); loss < lowest) {
        lowest = loss;
        best = candidate;
      }
    }
    ++shares[best];
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += outputs[best][i];
  }
  for (double& share : shares) share /= kRounds;
  return shares;
}

double ChooseTemperature(const HeldOutTargets& targets, const std::vector<float>& logits) {
  constexpr double kPriorDeviation = 0.3;  // Of its logarithm.
  const auto cost = [&](double logarithm) {
    const double loss =
        targets.LossOf(WeightedSum({&logits, 1}, std::vector{std::exp(-logarithm)}));
    return loss * static_cast<double>(targets.weights.size()) +
           std::pow(logarithm / kPriorDeviation, 2) / 2;
  };
  double low = -2;
  double high = 2;
  for (int round = 0; round < 12; ++round) {
    const double middle = (low + high) / 2;
    (cost(middle - 1e-3) < cost(middle + 1e-3) ? high : low) = middle;
  }
  return std::exp((low + high) / 2);
}

}  // namespace muster
