// Quantiles between knots, and the choice of an ensemble of forecasters.

#include "engine/ensembles/forecast_selection.h"

#include <cmath>
#include <random>

#include "gmock/gmock.h"
#include "tests/expect.h"

namespace muster {
namespace {

TEST(KnotsTest, ALogisticDistributionIsExactAtAnyLevelAndASkewedMeanIsClose) {
  Knots logistic{};
  Knots exponential{};
  for (int knot = 0; knot < kKnots; ++knot) {
    logistic[knot] = 5 + 2 * Logit(kKnotLevels[knot]);
    exponential[knot] = -std::log(1 - kKnotLevels[knot]);
  }
  for (const double level : {1e-4, 0.01, 0.17, 0.5, 0.99, 0.9999})
    EXPECT_NEAR(QuantileOf(logistic, level), 5 + 2 * Logit(level), 1e-9);
  EXPECT_NEAR(MeanOf(logistic), 5, 1e-9);
  EXPECT_NEAR(MeanOf(exponential), 1, 0.01);
}

// Windows of one step over logistic noise.
class ForecastBlendTest : public testing::Test {
 protected:
  static Windows Noise(int count) {
    std::mt19937 random(1);
    SeriesPoints points{.series = {{.rows = {0, count + 1}}}};
    for (int at = 0; at <= count; ++at) {
      points.target.push_back(Logit(std::uniform_real_distribution<double>()(random)));
      if (at > 0) points.origins.push_back(at);
    }
    return {{}, std::move(points)};
  }

  // Its median is off by `bias`. With `on_half`, that and `spread` hold for every other window
  // only, from that one on, and the rest are right.
  static ForecastCandidate Candidate(const Windows& windows, double bias, double spread,
                                     const std::string& type = "direct", int on_half = -1) {
    ForecastCandidate candidate{type};
    for (const uint64_t id : windows.origins()) {
      const bool off = on_half < 0 || std::cmp_equal(id % 2, on_half);
      Knots knots{};
      for (int knot = 0; knot < kKnots; ++knot)
        knots[knot] = (off ? bias : 0) + (off ? spread : 1) * Logit(kKnotLevels[knot]);
      KeepDeciles(windows, Forecast(windows.At(id), {&knots, 1}, false), candidate.deciles);
    }
    return candidate;
  }

  static ForecastBlend Choose(const Windows& windows, std::vector<ForecastCandidate> candidates) {
    return Must(ChooseForecastBlend(windows, std::move(candidates), "mean_wql", {}));
  }

  static double LossOf(const ForecastBlend& blend) { return blend.validation.loss; }
};

TEST_F(ForecastBlendTest, IntervalsThatAreTooNarrowOrTooWideAreCalibrated) {
  const Windows windows = Noise(3000);
  for (const double spread : {0.5, 1.5}) {
    const ForecastBlend blend = Choose(windows, {Candidate(windows, 0, spread)});
    EXPECT_NEAR(blend.interval_factor * spread, 1, 0.05);
    EXPECT_NEAR(blend.validation.forecast.value_or(ForecastScores()).coverage.value_or(0), 0.8,
                0.01);
  }
}

TEST_F(ForecastBlendTest, AFewWindowsMoveTheIntervalsOnlyALittle) {
  const Windows windows = Noise(2);
  EXPECT_NEAR(Choose(windows, {Candidate(windows, 0, 10)}).interval_factor, 1, 0.2);
}

TEST_F(ForecastBlendTest, NearlyEqualCandidatesShareTheWeightAndAPoorOneGetsNone) {
  const Windows windows = Noise(1000);
  const ForecastBlend blend = Choose(
      windows, {Candidate(windows, 0, 1), Candidate(windows, 0.4, 1), Candidate(windows, 9, 1)});
  EXPECT_THAT(blend.shares, testing::ElementsAre(testing::Gt(0.5), testing::Gt(0.2), 0));
}

TEST_F(ForecastBlendTest, ATypeThatIsOutnumberedKeepsAShareUnlessItIsFarBehind) {
  const Windows windows = Noise(1000);
  std::vector candidates(10, Candidate(windows, 0, 1));
  candidates.push_back(Candidate(windows, 0.5, 1, "smoothing"));
  candidates.push_back(Candidate(windows, 4, 1, "naive"));
  const std::vector<double> shares = Choose(windows, candidates).shares;
  EXPECT_GT(shares[10], 0.15);
  EXPECT_EQ(shares[11], 0);
}

TEST_F(ForecastBlendTest, MembersThatAreSureOfDifferentThingsGiveAWideInterval) {
  const Windows windows = Noise(3000);
  const ForecastBlend blend = Choose(
      windows, {Candidate(windows, -1.3, 0.01, "direct"), Candidate(windows, 1.3, 0.01, "deepar")});
  EXPECT_NEAR(blend.interval_factor, 1, 0.1);
  EXPECT_NEAR(blend.validation.forecast.value_or(ForecastScores()).coverage.value_or(0), 0.8, 0.02);
}

TEST_F(ForecastBlendTest, FlatWindowsDoNotDecideAlone) {
  SeriesPoints points = Noise(2000).points();
  std::fill_n(points.target.begin(), 1000, 0);
  const Windows windows({.scale_length = 8}, std::move(points));
  std::vector<ForecastCandidate> candidates = {{"direct"}, {"deepar"}};
  for (const uint64_t id : windows.origins()) {
    for (int c = 0; c < 2; ++c) {
      // The first is a little off where the series is flat, and the second far off elsewhere.
      Knots knots{};
      knots.fill(id < 1000 ? 0.2 * (1 - c) : 3.0 * c);
      AppendDeciles(Forecast(windows.At(id), {&knots, 1}, false), 1, candidates[c].deciles);
    }
  }
  EXPECT_GT(Choose(windows, candidates).shares[0], 0.8);
}

TEST_F(ForecastBlendTest, EachMemberCountsMostWhereItsIntervalsAreNarrow) {
  const Windows windows = Noise(2000);
  const double best = LossOf(Choose(windows, {Candidate(windows, 0, 1)}));
  const ForecastBlend blend = Choose(
      windows, {Candidate(windows, 8, 20, "direct", 0), Candidate(windows, 8, 20, "deepar", 1)});
  EXPECT_LT(LossOf(blend), 1.1 * best);  // Their plain mean is off by 4 everywhere.
}

}  // namespace
}  // namespace muster
