#include "coordinator/series/times/time_rules.h"

#include <algorithm>
#include <random>

#include "coordinator/series/series_set.h"
#include "coordinator/series/times/infer_time_unit.h"
#include "core/series/time_units.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

constexpr double kMonday = 1'704'067'200;  // 2024-01-01.

template <typename TimeOf>
Stamps StampsOf(int count, const TimeOf& time_of, uint32_t file = 0) {
  Stamps stamps;
  for (int i = 0; i < count; ++i) stamps.push_back({static_cast<double>(time_of(i)), file, 0});
  return stamps;
}

Stamps Merged(Stamps all, const Stamps& more) {
  all.insert(all.end(), more.begin(), more.end());
  std::ranges::stable_sort(all, {}, &Stamp::time);
  return all;
}

std::string SpacingOf(const Stamps& stamps) {
  return InferSpacing({&stamps, 1}, /*dated=*/true).value_or(Frequency{.count = 0}).Text();
}

TEST(TimeUnitTest, IsToldByTheSizeOfTheNumbers) {
  for (const auto& [first, unit] :
       std::vector<std::pair<double, std::string>>{{1.37e9, "s"},
                                                   {1.37e12, "ms"},
                                                   {1.37e15, "us"},
                                                   {1.37e18, "ns"},
                                                   {20240101, "yyyymmdd"},
                                                   {194901, "yyyymm"},
                                                   {0, "none"},
                                                   {1949, "none"},
                                                   {194908, "none"}}) {
    const Stamps stamps = StampsOf(10, [&](int i) { return first + i; });
    EXPECT_EQ(InferTimeUnit({&stamps, 1}), unit) << first;
  }
  EXPECT_EQ(InSeconds(kMonday * 1e6, "us"), kMonday);
  EXPECT_EQ(InSeconds(202401, "yyyymm"), kMonday);
  EXPECT_TRUE(std::isnan(InSeconds(20240230, "yyyymmdd")));
}

TEST(SpacingTest, SurvivesJitterBurstsGapsAndStrayTimes) {
  std::mt19937 random(1);
  const Stamps even = StampsOf(2000, [](int i) { return kMonday + 300 * i; });
  for (const int jitter : {1, 5, 20, 60}) {
    const Stamps stamps = StampsOf(2000, [&](int i) {
      return kMonday + 300 * i + static_cast<double>(random() % (2 * jitter + 1));
    });
    EXPECT_EQ(SpacingOf(stamps), "5min") << jitter;
  }
  EXPECT_EQ(SpacingOf(Merged(even, StampsOf(3000, [](int i) { return kMonday + 9000 + i; }))),
            "5min");
  EXPECT_EQ(SpacingOf(Merged(even, {{0, 0, 0}})), "5min");
  Stamps sparse = StampsOf(3000, [](int i) { return kMonday + kDay * i; });
  std::erase_if(sparse, [&](const Stamp&) { return random() % 4 != 0; });
  EXPECT_EQ(SpacingOf(sparse), "1d");
  const Stamps one_time = StampsOf(3, [](int) { return kMonday; });
  EXPECT_FALSE(InferSpacing({&one_time, 1}, /*dated=*/true));
}

TEST(SpacingTest, KnowsTheCalendar) {
  for (const char* text : {"1b", "1w", "4w", "30d", "1mo", "1q", "1y", "52w", "10ms"}) {
    const Timeline timeline{Frequency::Parse(text).value_or(Frequency()),
                            text == std::string("1b") ? 0 : kMonday};
    EXPECT_EQ(SpacingOf(StampsOf(40, [&](int i) { return timeline.TimeOf(i); })), text);
  }
}

TEST(GridTest, PassesThroughTheSeriesOwnTimes) {
  const Stamps wednesdays = StampsOf(9, [](int i) { return kMonday + 2.5 * kDay + kWeek * i; });
  const Timeline weeks = FitTimeline(wednesdays, {.count = kWeek});
  EXPECT_EQ(weeks.TimeOf(weeks.Nearest(wednesdays[3].time)), wednesdays[3].time);

  // Half way between round times, a round grid would put two on some points and none on others.
  const Stamps halves =
      StampsOf(99, [](int i) { return kMonday + 150 + 300 * i + i * 7 % 11 - 5; });
  const Timeline fitted = FitTimeline(halves, {.count = 300});
  for (size_t i = 1; i < halves.size(); ++i) {
    ASSERT_EQ(fitted.Nearest(halves[i].time), fitted.Nearest(halves[i - 1].time) + 1);
  }
}

TEST(OverlapTest, FilesOfOneSeriesMayMeetOrInterleaveButNotCoincide) {
  const auto file = [](uint32_t number, double first, double step) {
    return StampsOf(100, [=](int i) { return first + step * i; }, number);
  };
  EXPECT_TRUE(FindOverlap(Merged(file(0, 0, 300), file(1, 0, 300))));
  EXPECT_TRUE(FindOverlap(Merged(file(0, 0, 300), file(1, 70, 300))));
  EXPECT_TRUE(FindOverlap(Merged(file(0, 0, 300), file(1, 80 * 300, 300))));
  EXPECT_FALSE(FindOverlap(Merged(file(0, 0, 300), file(1, 99 * 300, 300))));
  EXPECT_FALSE(FindOverlap(Merged(file(0, 0, 600), file(1, 300, 600))));
  // Rows dealt to files in turn, as a repartitioned table's are.
  Stamps dealt;
  for (uint32_t number = 0; number < 8; ++number)
    dealt = Merged(dealt, file(number, 300 * number, 2400));
  EXPECT_FALSE(FindOverlap(dealt));
}

TEST(NaturalOrderTest, CountsDigitsAsNumbersAndKeepsAllNamesApart) {
  std::vector<std::string> names = {"vm10", "vm2", "vm02", "vm", "10", "9", "vm2a", ""};
  std::ranges::sort(names, NaturalOrder());
  EXPECT_THAT(names, testing::ElementsAre("", "9", "10", "vm", "vm02", "vm2", "vm2a", "vm10"));
}

}  // namespace
}  // namespace muster
