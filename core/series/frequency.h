#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/data/block.h"

namespace muster {

inline constexpr double kMinute = 60;
inline constexpr double kHour = 3600;
inline constexpr double kDay = 24 * kHour;
inline constexpr double kWeek = 7 * kDay;
inline constexpr double kMeanYear = 365.2425 * kDay;
inline constexpr double kMeanMonth = kMeanYear / 12;

// The time from one point of a series to the next, and the defaults that follow from it.
struct Frequency {
  enum class Unit : uint8_t { kSecond, kBusinessDay, kMonth, kPartOfMonth };

  static constexpr int kLastDay = 31;

  Unit unit = Unit::kSecond;
  double count = 1;  // Whole, unless of seconds.
  // For kPartOfMonth, the days that have a point, ascending. kLastDay is the last of any month.
  std::vector<int> month_days;
  // For a step that divides a day: the steps of the week, counted from Monday's midnight, that are
  // on the grid. Ascending. If it is empty, all are.
  std::vector<Range> open;

  bool operator==(const Frequency&) const = default;

  // Reads "5min", "1h", "2 weeks", "monthly", "2/mo", and pandas' "H", "B", "MS" or "SMS".
  static std::optional<Frequency> Parse(std::string_view text);
  // In the largest unit that it is a whole number of, as Parse reads it.
  std::string Text() const;

  // A step's average length, where no closed hours lie between its points.
  double Seconds() const;
  bool IsEven() const { return unit == Unit::kSecond && open.empty(); }
  // The points of `open` that come before this step of the week.
  int64_t OpenBefore(int64_t step) const;
  int64_t OpenInWeek() const { return OpenBefore(INT64_MAX); }
  // The steps after which a series is likeliest to repeat: a day of hours, a year of months.
  int Season() const;
  // The periods, in seconds, of the cycles that a model is told its place in.
  std::vector<double> Cycles() const;
};

// The last few steps, and those around the same time of earlier hours, days, weeks and years, and
// of earlier seasons. Ascending.
std::vector<int> DefaultLags(const std::optional<Frequency>& frequency, int season);

}  // namespace muster
