// Quantiles between knots, the Theta method, and the choice of an ensemble of forecasters.

#include "engine/ensembles/forecast_selection.h"

#include <cmath>
#include <random>

#include "engine/ensembles/theta.h"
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

TEST(ThetaTest, ItRepeatsASeasonAcrossGapsAndGoesOnWithHalfATrend) {
  std::vector<double> seasonal;
  std::vector<double> rising;
  for (int at = 0; at < 42; ++at) {
    seasonal.push_back(at % 4 == 1 ? 30 : 10);
    rising.push_back(at);
  }
  seasonal[20] = NAN;
  EXPECT_THAT(ThetaForecast(seasonal, 4, 4).medians,
              testing::Pointwise(testing::DoubleNear(0.5), {10.0, 10.0, 10.0, 30.0}));
  EXPECT_THAT(ThetaForecast(rising, 1, 2).medians,
              testing::Pointwise(testing::DoubleNear(1e-9), {41.5, 42.0}));
  EXPECT_TRUE(ThetaForecast(std::span(rising).first(3), 1, 2).medians.empty());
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

  static Deciles Candidate(const Windows& windows, double median, double spread) {
    Knots knots{};
    for (int knot = 0; knot < kKnots; ++knot)
      knots[knot] = median + spread * Logit(kKnotLevels[knot]);
    Deciles deciles;
    for (const uint64_t id : windows.origins())
      KeepDeciles(windows, Forecast(windows.At(id), {&knots, 1}, false), deciles);
    return deciles;
  }

  static ForecastBlend Choose(const Windows& windows, const std::vector<Deciles>& candidates) {
    return Must(ChooseForecastBlend(windows, candidates, candidates.size(), "mean_wql", {}));
  }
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
  EXPECT_THAT(blend.shares, testing::ElementsAre(testing::Gt(0.5), testing::Gt(0.3), 0));
}

}  // namespace
}  // namespace muster
