#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/block.h"

namespace muster {

// Lengths of time, in seconds.
inline constexpr double kMinute = 60;
inline constexpr double kHour = 3600;
inline constexpr double kDay = 24 * kHour;
inline constexpr double kWeek = 7 * kDay;
inline constexpr double kMeanYear = 365.2425 * kDay;
inline constexpr double kMeanMonth = kMeanYear / 12;

// A series' frequency: the time from one point to the next, and the defaults that follow from it.
struct Frequency {
  enum class Unit : uint8_t { kSecond, kBusinessDay, kMonth, kPartOfMonth };

  static constexpr int kLastDay = 31;

  Unit unit = Unit::kSecond;
  double count = 1;  // The units in one step. Only a count of seconds may be fractional.
  // For kPartOfMonth, the days that have a point, ascending. kLastDay is the last of any month.
  std::vector<int> month_days;
  // Opening hours, for a step that divides a day: the steps of the week, counted from Monday's
  // midnight, that are on the grid. The ranges ascend. If there are none, every step is open.
  std::vector<Range> open;

  bool operator==(const Frequency&) const = default;

  // Reads "5min", "1h", "2 weeks", "monthly", "2/mo", and pandas' "H", "B", "MS" or "SMS".
  static std::optional<Frequency> Parse(std::string_view text);
  // Spells the frequency in the largest unit that it is a whole number of, as Parse reads it.
  std::string Text() const;

  // The average length of a step, not counting closed hours.
  double Seconds() const;
  bool IsEven() const { return unit == Unit::kSecond && open.empty(); }
  // How many open steps come before `step` in the week.
  int64_t OpenBefore(int64_t step) const;
  int64_t OpenInWeek() const { return OpenBefore(INT64_MAX); }
  // The seasonal period: the number of steps after which a series is likeliest to repeat, such as a
  // day of hours or a year of months.
  int Season() const;
  // The steps of the next longer cycle, in whole seasons: a week of hours, or 52 weeks of days.
  // Returns 0 if there is none, or if `season` is not the frequency's own.
  int LongSeason(int season) const;
  // The periods, in seconds, of the calendar cycles, such as the day and the week, whose phase is
  // an input of the model.
  std::vector<double> Cycles() const;
};

// The lags of a model whose job names none, ascending: the last few steps, and those around the
// matching time of earlier hours, days, weeks, years and seasons.
std::vector<int> DefaultLags(const std::optional<Frequency>& frequency, int season);

}  // namespace muster
