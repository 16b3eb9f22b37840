#include "engine/tables/selection.h"

#include <cmath>
#include <random>
#include <vector>

#include <gmock/gmock.h>

namespace muster {
namespace {

TEST(SelectionTest, OppositeErrorsAreBlendedAndNoiseIsLeftOut) {
  const HeldOutTargets targets{.values = {0, 1, 2, 3}, .weights = {1, 1, 1, 1}};
  const std::vector<std::vector<float>> outputs = {{1, 2, 3, 4}, {9, -9, 9, -9}, {-3, -2, -1, 0}};
  EXPECT_THAT(ChooseShares(targets, outputs), testing::ElementsAre(0.75, 0, 0.25));
}

TEST(SelectionTest, TheTemperatureUndoesOverconfidence) {
  std::mt19937 random(1);
  HeldOutTargets targets{.loss = Loss::kCrossEntropy, .width = 2};
  std::vector<float> logits;
  for (int row = 0; row < 20'000; ++row) {
    const float odds = std::normal_distribution<float>(0, 2)(random);
    targets.values.push_back(std::bernoulli_distribution(1 / (1 + std::exp(-odds)))(random) ? 1
                                                                                            : 0);
    targets.weights.push_back(1);
    logits.insert(logits.end(), {0, 3 * odds});
  }
  EXPECT_NEAR(ChooseTemperature(targets, logits), 3, 0.15);
}

TEST(SelectionTest, AFewRowsThatAreAllRightLeaveTheTemperatureNearOne) {
  const HeldOutTargets targets{Loss::kCrossEntropy, 2, {0, 1, 0, 1}, {1, 1, 1, 1}};
  EXPECT_NEAR(ChooseTemperature(targets, {2, 0, 0, 2, 2, 0, 0, 2}), 1, 0.1);
}

}  // namespace
}  // namespace muster
