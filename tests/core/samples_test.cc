// Which samples a step gets, and how the ledger accounts for them.

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <vector>

#include "core/order/ledger.h"
#include "core/order/sample_order.h"
#include "core/order/selection.h"
#include "core/order/step_plan.h"
#include "gtest/gtest.h"

namespace muster {
namespace {

std::vector<int64_t> Pass(int64_t samples, uint64_t seed, int64_t pass, bool shuffle = true) {
  const SampleOrder order(samples, shuffle, seed, pass);
  std::vector<int64_t> indexes(samples);
  std::iota(indexes.begin(), indexes.end(), 0);
  order.Apply(indexes);
  for (int64_t position = 0; position < samples; ++position)
    EXPECT_EQ(indexes[position], order[position]);
  return indexes;
}

std::vector<int64_t> Ascending(int64_t count) {
  std::vector<int64_t> indexes(count);
  std::iota(indexes.begin(), indexes.end(), 0);
  return indexes;
}

Ledger LedgerOf(const std::vector<uint64_t>& ids) {
  Ledger ledger;
  ledger.Add(ids);
  return ledger;
}

TEST(SampleOrderTest, VisitsEverySampleOnceAtEverySize) {
  std::vector<int64_t> sizes = Ascending(301);
  sizes.insert(sizes.end(), {4095, 4096, 4097, 100'003});
  for (const int64_t samples : sizes) {
    std::vector<int64_t> indexes = Pass(samples, samples, 3);
    std::ranges::sort(indexes);
    ASSERT_EQ(indexes, Ascending(samples)) << samples << " samples";
  }
}

TEST(SampleOrderTest, ChangesWithThePassAndTheSeed) {
  std::set<std::vector<int64_t>> orders;
  for (int seed = 0; seed < 3; ++seed) {
    for (int pass = 0; pass < 3; ++pass) orders.insert(Pass(10, seed, pass));
  }
  EXPECT_EQ(orders.size(), 9);
}

TEST(SampleOrderTest, KeepsTheSourcesOrderWithoutShuffle) {
  EXPECT_EQ(Pass(50, 1, 2, false), Ascending(50));
}

TEST(SampleOrderTest, ReachesEveryOrderOfASmallSetAboutEqually) {
  constexpr int kPasses = 24'000;
  std::map<std::vector<int64_t>, int> seen;
  for (int pass = 0; pass < kPasses; ++pass) ++seen[Pass(4, 0, pass)];
  ASSERT_EQ(seen.size(), 24);
  for (const auto& [order, count] : seen) EXPECT_NEAR(count, 1000, 130);  // Four deviations.
}

TEST(SampleOrderTest, MixesRowsThatAreSortedByLabel) {
  const std::vector<int64_t> indexes = Pass(102'400, 0, 0);
  for (auto batch = indexes.begin(); batch != indexes.end(); batch += 256) {
    const auto first_half = std::count_if(batch, batch + 256, [](int64_t i) { return i < 51'200; });
    ASSERT_NEAR(first_half, 128, 40);  // Five deviations.
  }
}

TEST(SelectionTest, CountsAndListsItsRowsAcrossWordsAndSurvivesStorage) {
  Selection rows = Selection::All(130);
  for (const uint64_t id : {0, 63, 64, 129}) rows.Remove(id);
  const Selection stored = Selection::FromBits(130, rows.bits()).value_or(Selection::None(130));
  EXPECT_EQ(stored.size(), 126);
  EXPECT_EQ(stored.Members({61, 67}), (std::vector<uint64_t>{61, 62, 65, 66}));
  EXPECT_EQ(stored.Sum(), LedgerOf(rows.Members({0, 130})));
  EXPECT_FALSE(Selection::FromBits(200, rows.bits()).has_value());
}

TEST(StepPlanTest, AnEpochIsOnePassWithAShortLastBatch) {
  const StepPlan plan({.samples = 351, .batch_size = 64, .epochs = 500});
  EXPECT_EQ(plan.steps(), 3000);
  EXPECT_EQ(plan.BatchOf(5).size(), 31);
  EXPECT_EQ(plan.BatchOf(6).begin, 0);
  EXPECT_EQ(plan.SamplesBefore(3000), 500 * 351);
}

TEST(StepPlanTest, StepsPerEpochChainsPasses) {
  const StepPlan plan({.samples = 351, .batch_size = 64, .epochs = 3, .steps_per_epoch = 200});
  EXPECT_EQ(plan.StepsOfEpoch(2).size(), 200);
  EXPECT_EQ(plan.PassOf(200), 33);
  EXPECT_EQ(plan.SamplesBefore(200), 33 * 351 + 128);
}

TEST(StepPlanTest, NeverPlansAnEmptyEpoch) {
  const StepPlan capped({.samples = 351, .batch_size = 64, .epochs = 10, .max_steps = 12});
  EXPECT_EQ(capped.epochs(), 2);
  const StepPlan once(
      {.samples = 351, .batch_size = 64, .epochs = 9, .steps_per_epoch = 4, .repeat = false});
  EXPECT_EQ(once.epochs(), 2);
  EXPECT_EQ(once.StepsOfEpoch(1).size(), 2);
}

TEST(RangeTest, PartsCoverItOnceAndDifferByAtMostOne) {
  for (int size = 0; size < 20; ++size) {
    for (int parts = 1; parts < 8; ++parts) {
      int64_t next = 5;
      for (int part = 0; part < parts; ++part) {
        const Range piece = Range{5, 5 + size}.Part(part, parts);
        ASSERT_EQ(std::exchange(next, piece.end), piece.begin);
        ASSERT_LE(piece.size(), (size + parts - 1) / parts);
      }
      ASSERT_EQ(next, 5 + size);
    }
  }
}

TEST(LedgerTest, IgnoresOrder) { EXPECT_EQ(LedgerOf({0, 1, 2, 3}), LedgerOf({3, 1, 0, 2})); }

TEST(LedgerTest, RejectsAPassWithADroppedOrDuplicatedSample) {
  const Ledger whole = LedgerOf({0, 1, 2, 3});
  EXPECT_NE(whole.sum, LedgerOf({1, 2, 3}).sum);
  EXPECT_NE(whole.sum, LedgerOf({0, 1, 2, 2}).sum);
  EXPECT_NE(whole.sum, LedgerOf({0, 0, 3, 3}).sum) << "the ids have the same count and plain sum";
}

TEST(LedgerTest, LimbsAddExactlyInFloat32ForManyWorkers) {
  Ledger expected;
  std::array<float, Ledger::kLimbs> total{};
  for (uint64_t worker = 0; worker < 65'536; ++worker) {
    const Ledger share{.count = 0xffffff, .sum = ~worker};
    expected += share;
    std::array<float, Ledger::kLimbs> limbs{};
    share.ToLimbs(std::span(limbs));
    std::ranges::transform(total, limbs, total.begin(), std::plus());
  }
  EXPECT_EQ(Ledger::FromLimbs(std::span(total)), expected);
}

}  // namespace
}  // namespace muster
