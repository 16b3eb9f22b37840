#include "core/data/dates.h"
#include "core/series/timeline.h"
#include "gmock/gmock.h"

namespace muster {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsSupersetOf;
using testing::Not;

Frequency Every(std::string_view text) {
  return Frequency::Parse(text).value_or(Frequency{.count = -1});
}

double At(std::string_view text) {
  return static_cast<double>(ParseDate(text, DayOrder::kDayFirst).value_or(Date()).micros) / 1e6;
}

TEST(FrequencyTest, ReadsTheUsualSpellingsAndWritesOne) {
  for (const auto& [given, text] :
       std::vector<std::pair<std::string, std::string>>{{"300s", "5min"},
                                                        {"5T", "5min"},
                                                        {"5m", "5min"},
                                                        {"H", "1h"},
                                                        {"24 hours", "1d"},
                                                        {"14d", "2w"},
                                                        {"M", "1mo"},
                                                        {"MS", "1mo"},
                                                        {"100ms", "100ms"},
                                                        {"3 months", "1q"},
                                                        {"yearly", "1y"},
                                                        {"B", "1b"}}) {
    EXPECT_EQ(Every(given).Text(), text) << given;
    EXPECT_EQ(Every(text).Text(), text);
  }
  for (const char* bad : {"", "5", "0h", "-1h", "1.5h", "fortnight", "99999999999h"}) {
    EXPECT_FALSE(Frequency::Parse(bad)) << bad;
  }
}

TEST(FrequencyTest, ASeasonIsTheShortestNaturalCycle) {
  for (const auto& [text, season] : std::vector<std::pair<std::string, int>>{{"1s", 60},
                                                                             {"1min", 1440},
                                                                             {"5min", 288},
                                                                             {"1h", 24},
                                                                             {"1d", 7},
                                                                             {"1b", 5},
                                                                             {"1w", 52},
                                                                             {"1mo", 12},
                                                                             {"1q", 4},
                                                                             {"1y", 1},
                                                                             {"5h", 1}}) {
    EXPECT_EQ(Every(text).Season(), season) << text;
  }
}

TEST(FrequencyTest, LagsAndCyclesFollowFromIt) {
  EXPECT_THAT(DefaultLags(Every("1h"), 24), IsSupersetOf({1, 7, 23, 24, 25, 168, 336, 673}));
  EXPECT_THAT(DefaultLags(Every("5min"), 288), IsSupersetOf({10, 14, 38, 287, 1153}));
  EXPECT_THAT(DefaultLags(Every("1min"), 1440), IsSupersetOf({60, 1440}));
  EXPECT_THAT(DefaultLags(Every("1mo"), 12), Not(Contains(8)));
  EXPECT_THAT(DefaultLags(std::nullopt, 1), ElementsAre(1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(DefaultLags(std::nullopt, 50), IsSupersetOf({49, 100, 351}));
  EXPECT_THAT(Every("1h").Cycles(), ElementsAre(kDay, kWeek));
  EXPECT_THAT(Every("1mo").Cycles(), ElementsAre(kMeanYear));
}

TEST(TimelineTest, MonthsAreCalendarUnits) {
  const Timeline ends{Every("1mo"), At("2023-11-30"), /*month_end=*/true};
  EXPECT_EQ(DateText(ends.TimeOf(1)), "2023-12-31");
  EXPECT_EQ(DateText(ends.TimeOf(3)), "2024-02-29");
  const Timeline thirtieths{Every("1mo"), At("2023-11-30 09:00")};
  EXPECT_EQ(DateText(thirtieths.TimeOf(3)), "2024-02-29T09:00:00Z");
  EXPECT_EQ(DateText(thirtieths.TimeOf(4)), "2024-03-30T09:00:00Z");
  EXPECT_EQ(DateText(Timeline{Every("1y"), At("1949-01-01")}.TimeOf(-300)), "1649-01-01");
}

TEST(TimelineTest, BusinessDaysSkipWeekends) {
  const Timeline days{Every("1b")};
  EXPECT_EQ(DateText(days.TimeOf(days.Nearest(At("2024-01-05")) + 1)), "2024-01-08");
  EXPECT_EQ(DateText(days.TimeOf(days.Nearest(At("1950-01-06")) + 1)), "1950-01-09");
}

TEST(TimelineTest, PositionsAndTimesAgree) {
  for (const char* text : {"100ms", "5min", "1b", "3b", "1w", "1mo", "1q", "1y"}) {
    const Timeline timeline{Every(text), 3600};
    for (int64_t position = -700; position < 700; position += 3) {
      const double time = timeline.TimeOf(position);
      ASSERT_EQ(timeline.Floor(time), position) << text;
      ASSERT_EQ(timeline.Floor(time - 0.01), position - 1) << text;
      ASSERT_EQ(timeline.Nearest(time - 0.01), position) << text;
      ASSERT_EQ(timeline.Ceiling(time + 0.01), position + 1) << text;
    }
  }
}

}  // namespace
}  // namespace muster
