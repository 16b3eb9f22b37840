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

TEST(SelectionTest, ACostOutweighsTheLoss) {
  const HeldOutTargets targets{.values = {0, 0}, .weights = {1, 1}};
  const std::vector<std::vector<float>> outputs = {{1, 1}, {0, 3}, {0, 4}};
  const auto first_error = [](std::span<const float> blended) { return blended[0]; };
  EXPECT_THAT(ChooseShares(targets, outputs), testing::ElementsAre(1, 0, 0));
  EXPECT_THAT(ChooseShares(targets, outputs, first_error), testing::ElementsAre(0, 1, 0));
}

TEST(SelectionTest, ThirtyRowsThatAreAllRightGiveNoCertainty) {
  for (const float margin : {4.0F, 40.0F}) {
    for (const Loss loss : {Loss::kCrossEntropy, Loss::kBce}) {
      const bool lone = loss == Loss::kBce;
      const HeldOutTargets targets{loss, lone ? 1 : 2, std::vector(30, 1.0F),
                                   std::vector(30, 1.0F)};
      std::vector<float> logits(lone ? 30 : 60, margin);
      for (size_t i = 0; !lone && i < logits.size(); i += 2) logits[i] = 0;
      const double doubt = 1 / (1 + std::exp(margin / ChooseTemperature(targets, logits)));
      EXPECT_GT(doubt, 0.002) << margin;
      EXPECT_LT(doubt, 0.03) << margin;
    }
  }
}

}  // namespace
}  // namespace muster
