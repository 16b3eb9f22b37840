// Compressed exchanges, and sums in place, between members that are threads.

#include "engine/group/exchange.h"

#include <array>
#include <cstdlib>

#include "gmock/gmock.h"
#include "tests/engine/fixtures.h"
#include "tests/engine/groups.h"

namespace muster {
namespace {

using Floats = std::vector<float>;
using ExchangeType = ExchangeConfig::Type;

// Between two stretches of other gradients, and with padding after each row.
constexpr GradientMatrix kMatrix = {.offset = 7, .rows = 45, .columns = 37, .stride = 40};
constexpr int64_t kFloats = 1820;

class ExchangeTest : public testing::Test {
 protected:
  void Start(const ExchangeConfig& config, int size = 3) {
    exchanges_.clear();
    group_ = Connect(size);
    bytes_.assign(size, {});
    for (int rank = 0; rank < size; ++rank)
      exchanges_.push_back(
          MakeExchange(*group_[rank], config, [this] { return step_; }, bytes_[rank]));
  }

  // Makes a step in which the members have these gradients, and checks that all get the same bits.
  Floats Sum(const std::vector<Floats>& gradients, float weight = 1, float loss = 0) {
    const std::vector<Floats> sums = ForRanks(static_cast<int>(group_.size()), [&](int rank) {
      const auto own = std::make_shared<Floats>(gradients[rank]);
      Must(exchanges_[rank]->BeginHostSum({own, own->data()}, kFloats, {{kMatrix}}));
      std::array tally = {loss, weight};
      Must(exchanges_[rank]->Sum({}, tally));
      EXPECT_EQ(tally[1], weight * static_cast<float>(group_.size()));
      return *own;
    });
    const auto same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    for (const Floats& sum : sums) EXPECT_TRUE(std::ranges::equal(sum, sums.front(), same));
    ++step_;
    return sums.front();
  }

  // Each member's matrix is the sum of `rank` products of a column and a row.
  std::vector<Floats> Gradients(int rank) {
    std::normal_distribution<float> normal;
    const auto draw = [&](int64_t count) {
      Floats values(count);
      for (float& value : values) value = normal(random_);
      return values;
    };
    std::vector<Floats> all(group_.size());
    for (Floats& own : all) {
      own = draw(kFloats);
      std::fill(&own[kMatrix.offset], &own[kMatrix.end()], 0);
      for (int r = 0; r < rank; ++r) {
        const Floats left = draw(kMatrix.rows);
        const Floats right = draw(kMatrix.columns);
        for (int64_t at = 0; at < kMatrix.rows * kMatrix.columns; ++at) {
          const auto [i, j] = std::div(at, kMatrix.columns);
          own[kMatrix.offset + i * kMatrix.stride + j] += left[i] * right[j];
        }
      }
    }
    return all;
  }

  static Floats Total(const std::vector<Floats>& parts) {
    Floats total(kFloats);
    for (const Floats& part : parts)
      std::ranges::transform(total, part, total.begin(), std::plus());
    return total;
  }

  std::mt19937 random_{3};
  int64_t step_ = 0;
  std::vector<ExchangedBytes> bytes_;
  std::vector<std::unique_ptr<Collective>> group_;
  std::vector<std::unique_ptr<Collective>> exchanges_;
};

TEST_F(ExchangeTest, Bf16KeepsTwoOrThreeDigits) {
  Start({.type = ExchangeType::kBf16});
  for (int step = 0; step < 2; ++step) {
    const std::vector<Floats> gradients = Gradients(9);
    EXPECT_THAT(Distance(Sum(gradients), Total(gradients)),
                testing::AllOf(testing::Gt(5e-4), testing::Lt(5e-3)));
  }
}

TEST_F(ExchangeTest, ASumOfAtMostTheRankComesOutWhole) {
  for (const int rank : {3, 4, 6}) {
    Start({.type = ExchangeType::kLowRank, .rank = rank, .threads = 2});
    for (int step = 0; step < 3; ++step) {
      const std::vector<Floats> gradients = Gradients(1);
      EXPECT_LT(Distance(Sum(gradients), Total(gradients)), 2e-3) << rank << " at step " << step;
    }
  }
}

TEST_F(ExchangeTest, ALowRankBeginsAfterTheWarmUpAndLeavesOtherGradientsExact) {
  Start({.type = ExchangeType::kLowRank, .exact_steps = 1});
  const std::vector<Floats> gradients = Gradients(9);
  const Floats total = Total(gradients);
  EXPECT_LT(Distance(Sum(gradients), total), 1e-6);
  const Floats rough = Sum(gradients);
  EXPECT_GT(Distance(rough, total), 0.5);
  for (int64_t at = 0; at < kFloats; ++at) {
    if (at >= kMatrix.offset && at < kMatrix.end() &&
        (at - kMatrix.offset) % kMatrix.stride < kMatrix.columns)
      continue;
    EXPECT_NEAR(rough[at], total[at], 1e-6) << at;
  }
}

TEST_F(ExchangeTest, WhatOneStepLeavesOutComesLater) {
  Start({.type = ExchangeType::kLowRank});
  const std::vector<Floats> gradients = Gradients(9);
  std::vector<Floats> sums(100);
  for (Floats& sum : sums) sum = Sum(gradients);
  Floats mean = Total(sums);
  for (float& value : mean) value /= 100;
  EXPECT_LT(Distance(mean, Total(gradients)), 0.05);
}

TEST_F(ExchangeTest, AShortBatchGetsItsShareOfTheError) {
  std::vector<Floats> means;
  for (const float weight : {256.0F, 1.0F}) {
    Start({.type = ExchangeType::kLowRank});
    random_.seed(1);
    Sum(Gradients(9), 256);
    std::vector<Floats> last = Gradients(9);
    for (Floats& own : last) {
      for (float& value : own) value *= weight / 256;
    }
    for (float& value : means.emplace_back(Sum(last, weight))) value /= weight;
  }
  EXPECT_LT(Distance(means[1], means[0]), 1e-4);
}

TEST_F(ExchangeTest, AStepThatIsSkippedLeavesNoTrace) {
  Start({.type = ExchangeType::kLowRank});
  const std::vector<Floats> gradients = Gradients(9);
  Sum(gradients);
  const Floats second = Sum(gradients);

  Start({.type = ExchangeType::kLowRank});
  Sum(gradients);
  for (const auto& [place, value] : {std::pair(100, NAN), {100, 1e30F}, {0, INFINITY}}) {
    std::vector<Floats> spoilt = gradients;
    spoilt[1][place] = value;
    EXPECT_TRUE(std::isnan(Sum(spoilt)[kMatrix.offset]));
  }
  Sum(gradients, 1, /*loss=*/INFINITY);
  Sum(gradients, /*weight=*/0);
  EXPECT_EQ(Sum(gradients), second);
}

TEST_F(ExchangeTest, AnErrorThatOverflowsCostsOneStep) {
  Start({.type = ExchangeType::kLowRank});
  std::vector<Floats> huge = Gradients(9);
  for (float& value : huge.front()) value *= 1e15F;
  ASSERT_TRUE(std::isfinite(Sum(huge)[kMatrix.offset]));
  EXPECT_TRUE(std::isnan(Sum(Gradients(1), 1e4)[kMatrix.offset]));
  const std::vector<Floats> gradients = Gradients(1);
  EXPECT_LT(Distance(Sum(gradients, 1e4), Total(gradients)), 2e-3);
}

TEST_F(ExchangeTest, AMatrixThatNoMemberUsedStaysZeroAndRecovers) {
  Start({.type = ExchangeType::kLowRank});
  const std::vector<Floats> zeros(3, Floats(kFloats));
  EXPECT_EQ(Sum(zeros), zeros.front());
  const std::vector<Floats> gradients = Gradients(1);
  EXPECT_LT(Distance(Sum(gradients), Total(gradients)), 2e-3);
  Sum(Gradients(9));
  EXPECT_EQ(Sum(zeros), zeros.front());
}

TEST_F(ExchangeTest, AnExactExchangeCountsWhatALowRankWouldSend) {
  Start({});
  Sum(Gradients(1));
  EXPECT_EQ(bytes_[0].exact, 4 * kFloats);
  EXPECT_EQ(bytes_[0].at_low_rank, 4 * (7 + 16 + 4 * (2 * 45 + 37)));
}

TEST_F(ExchangeTest, EveryInstructionSetExpandsToTheSameBits) {
  Start({}, 2);
  std::vector<Floats> factors = Gradients(9);
  std::vector<Floats> results;
  for (const Kernels& kernels : SupportedKernels()) {
    Floats error(kFloats);
    kernels.expand({.rows = 45,
                    .columns = 37,
                    .rank = 5,
                    .gradients = {results.emplace_back(kFloats).data(), 40},
                    .error = {error.data(), 40},
                    .left = {factors[0].data(), 45},
                    .right = {factors[1].data(), 37}});
    EXPECT_EQ(results.back(), results.front()) << kernels.name;
  }
}

TEST_F(ExchangeTest, AGruKeepsTheZerosOfItsFusedLayout) {
  Start({.type = ExchangeType::kLowRank, .rank = 1}, 2);
  const TestRecurrent config{
      .model = {.inputs = 9, .cell = Cell::kGru, .hidden = 12, .training_steps = 4, .lags = {1}}};
  ForRanks(2, [&](int rank) {
    const auto engine = Must(config.Fused(SupportedKernels().front()));
    const auto samples = RecurrentModel(config.model, WindowSpec()).MakeSyntheticSamples(21);
    TestJob::Outcome observer;
    Trainer trainer(
        {.plan = StepPlan({.samples = 21, .batch_size = 8, .epochs = 2}), .schedule = {.lr = 0.05}},
        {*engine, *samples, observer});
    const auto saved = Must(config.Fused(SupportedKernels().front()));
    Must(saved->Import(Slot::kWeights, Must(trainer.Fit(*exchanges_[rank], {})).weights));
    Batch batch;
    Must(samples->Gather(std::vector<int64_t>{0, 1}, batch));
    Floats outputs;
    Floats saved_outputs;
    Must(engine->Predict(batch, outputs));
    Must(saved->Predict(batch, saved_outputs));
    EXPECT_EQ(outputs, saved_outputs);
    return 0;
  });
}

// The peer comes late, and so lets the all-reduce that the other has given up run to its end.
TEST(InPlaceTest, AnAllReduceThatWasGivenUpSpoilsNoLaterGradients) {
  const TestMlp config{.model = {.inputs = {.numbers = 600}, .hidden = {600}}};
  for (const bool fused : {true, false}) {
    const std::stop_source stop;
    const auto rendezvous = std::make_shared<MemoryRendezvous>();
    const auto group = ForRanks(2, [&](int rank) {
      return Must(ConnectGloo(
          {rank, 2, "127.0.0.1", rendezvous, rank == 0 ? stop.get_token() : std::stop_token()}));
    });
    const std::array engines = {MakeEngine(config, fused), MakeEngine(config, fused)};
    const Tensors gradients = InitialWeights(config.model, 1);
    for (const auto& engine : engines) Must(engine->Import(Slot::kGradients, gradients));
    std::array tally = {0.0F, 1.0F};
    stop.request_stop();
    ASSERT_TRUE(absl::IsCancelled(engines[0]->Reduce(*group[0], tally)));
    Must(engines[0]->ClearGradients());
    Must(engines[1]->Reduce(*group[1], tally));
    EXPECT_EQ(Must(engines[1]->Export(Slot::kGradients))[0].values[5], 2 * gradients[0].values[5]);
    EXPECT_TRUE(Must(engines[0]->Export(Slot::kGradients)) == ZeroTensors(config.model));
  }
}

}  // namespace
}  // namespace muster
