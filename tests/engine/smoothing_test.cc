#include "engine/forecast/smoothing.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "engine/forecast/windows.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

std::vector<double> Values(int from, int to, const std::function<double(int)>& value_at) {
  std::vector<double> values;
  for (int at = from; at < to; ++at) values.push_back(value_at(at));
  return values;
}

TEST(SpreadTest, AgreesWithSortingAmongTiesAndGaps) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 600; ++trial) {
    const uint32_t kinds = trial % 4 == 0 ? 100'000 : trial % 4;
    std::vector<double> known(8 + random() % 700);
    for (double& value : known)
      value = trial % 3 == 0 && random() % 20 > 0 ? 0 : static_cast<double>(random() % kinds);
    std::vector<double> values = known;
    values.insert(values.begin() + 3, NAN);
    const auto spikes = static_cast<int64_t>(1 + random() % (known.size() / 8));
    const MedianSpread got = SpreadWithout(spikes, values, std::ssize(known) / 2);
    std::ranges::sort(known);
    ASSERT_EQ(got.median, known[known.size() / 2]) << trial;
    for (double& value : known) value = std::abs(value - got.median);
    std::ranges::sort(known);
    ASSERT_EQ(got.spread, known[known.size() - 1 - spikes]) << trial;
  }
}

TEST(SmoothingTest, ItRepeatsASeasonAcrossGaps) {
  const auto value_at = [](int at) { return at % 4 == 1 ? 30.0 : 10.0; };
  std::vector<double> history = Values(0, 42, value_at);
  for (const int gap : {0, 2, 3, 20, 41}) history[gap] = NAN;
  EXPECT_THAT(SmoothedForecast({.horizon = 6, .season = 4}, history).medians,
              Pointwise(DoubleNear(0.5), Values(42, 48, value_at)));
}

TEST(SmoothingTest, ItKnowsTheWeekendFromEarlierWeeks) {
  const auto value_at = [](int at) {
    return (50 + 20 * std::sin(at % 24 / 4.0)) * (at / 24 % 7 >= 5 ? 0.6 : 1);
  };
  const int friday_night = 5 * 168 + 5 * 24;
  const WindowSpec spec{.horizon = 72, .season = 24, .long_season = 168};
  EXPECT_THAT(SmoothedForecast(spec, Values(0, friday_night, value_at)).medians,
              Pointwise(DoubleNear(1), Values(friday_night, friday_night + 72, value_at)));
}

TEST(SmoothingTest, ItGoesOnWithHalfATrendAtAnyLevelAndNeverCompounds) {
  for (const double level : {-20.0, 1e12}) {
    const std::vector<double> line = Values(0, 42, [level](int at) { return level + at; });
    const std::vector<double> medians = SmoothedForecast({.horizon = 10}, line).medians;
    EXPECT_NEAR(medians[9] - medians[8], 0.6, 0.15);
    EXPECT_NEAR(medians[0], level + 42, 0.6);
  }
  const std::vector<double> doubling = Values(0, 6, [](int at) { return std::exp2(at); });
  EXPECT_LT(SmoothedForecast({.horizon = 30}, doubling).medians.back(), 1e4);
}

TEST(SmoothingTest, ItsErrorsStayForNoiseAndGrowForAWalk) {
  std::mt19937 random(1);
  std::normal_distribution<double> step;
  const WindowSpec spec{.horizon = 49};
  const std::vector<double> noise =
      SmoothedForecast(spec, Values(0, 200, [&](int) { return step(random); })).errors;
  EXPECT_NEAR(noise.front(), 0.8, 0.2);
  EXPECT_LT(noise.back(), 2 * noise.front());
  double place = 0;
  const std::vector<double> walk =
      SmoothedForecast(spec, Values(0, 200, [&](int) { return place += step(random); })).errors;
  EXPECT_NEAR(walk.back() / walk.front(), 6, 1.5);
}

TEST(SmoothingTest, ItIgnoresASpikeButKeepsANewLevelAndAYearlyPeak) {
  const WindowSpec daily{.horizon = 7, .season = 7, .long_season = 364};
  const auto usual = [](int at) { return 100.0 + 5 * (at % 7); };
  for (const int spike : {299, 298, 280, 0}) {
    std::vector<double> history = Values(0, 300, usual);
    history[spike] = 1e6;
    EXPECT_THAT(SmoothedForecast(daily, history).medians,
                Pointwise(DoubleNear(1), Values(300, 307, usual)));
  }
  const auto risen = [&](int at) { return usual(at) * (at >= 37 ? 10 : 1); };
  EXPECT_GT(SmoothedForecast({.horizon = 1}, Values(0, 40, risen)).medians[0], 800);
  const auto festive = [&](int at) { return usual(at) * (at % 364 == 2 ? 10 : 1); };
  EXPECT_GT(SmoothedForecast(daily, Values(0, 3 * 364, festive)).medians[2], 800);
}

TEST(SmoothingTest, AShortRiseDoesNotGoOnThroughALongGap) {
  std::vector<double> history = {1, 2, 4, 8};
  history.resize(1400, NAN);
  const WindowSpec spec{.horizon = 1, .season = 7, .long_season = 364};
  EXPECT_THAT(SmoothedForecast(spec, history).medians[0], DoubleNear(30, 25));
}

TEST(SmoothingTest, AFlatSeriesStaysAndThreeValuesAreTooFew) {
  const std::vector<double> flat(30, 7);
  const LocalForecast forecast = SmoothedForecast({.horizon = 2, .season = 4}, flat);
  EXPECT_THAT(forecast.medians, testing::ElementsAre(7, 7));
  EXPECT_THAT(forecast.errors, testing::Each(DoubleNear(0, 1e-9)));
  EXPECT_TRUE(SmoothedForecast({}, std::span(flat).first(3)).medians.empty());
}

}  // namespace
}  // namespace muster
