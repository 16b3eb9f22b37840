#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Parses and prints dates and times as people write them. A time without a zone is taken as UTC.
namespace muster {

inline constexpr int64_t kMicrosPerSecond = 1'000'000;

// How to read 01/02/2024.
enum class DayOrder : uint8_t { kDayFirst, kMonthFirst };

// A parsed date or time.
struct Date {
  int64_t micros = 0;  // Since the Unix epoch.
  // The end of the period that the text names, such as a month or a day. If the text has a time of
  // day, this is the next microsecond.
  int64_t end_micros = 0;
  bool short_year = false;    // The year had two digits, taken as 1969 to 2068.
  std::optional<int> offset;  // The zone that the text names, if any, in seconds east of UTC.
};

// Reads ISO 8601 and its looser kin (2024/1/5), numeric dates with the year last, and English month
// names, each with an optional time and zone. Dates with dots always have the day first. A quarter
// (2024Q1, Q1 2024) or an ISO week (2024-W05) is its first day.
std::optional<Date> ParseDate(std::string_view text, DayOrder order);

// The Monday of an ISO week, as days since the Unix epoch. Weeks 0 and 53 count on into the
// neighbouring years.
int64_t MondayOfWeek(int year, int week);

// The end of the year, month, day or time that `text` names, in seconds since the Unix epoch.
// Returns nullopt unless `text` is a date that reads alike in either DayOrder.
std::optional<double> EndOfPeriod(const std::string& text);

// "2024-01-05", or with a time, "2024-01-05T10:30:00Z".
std::string DateText(double seconds);

}  // namespace muster
