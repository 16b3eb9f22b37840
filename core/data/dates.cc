#include "core/data/dates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/civil_time.h"
#include "absl/time/time.h"

namespace muster {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

// Consumes a text from the left. A call that does not recognise what comes next consumes nothing.
class Scanner {
 public:
  struct Number {
    int value = 0;
    int digits = 0;

    bool IsShort() const { return digits == 1 || digits == 2; }
  };

  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }

  Number Digits(int most = 5) {
    Number number;
    for (; number.digits < most && !done() && absl::ascii_isdigit(rest_.front()); ++number.digits) {
      number.value = 10 * number.value + (rest_.front() - '0');
      rest_.remove_prefix(1);
    }
    return number;
  }

  // The next character if it is one of `choices`, or 0.
  char OneOf(std::string_view choices) {
    if (done() || choices.find(rest_.front()) == std::string_view::npos) return 0;
    const char taken = rest_.front();
    rest_.remove_prefix(1);
    return taken;
  }

  // Skips any characters among `choices`, and returns whether there were any.
  bool Skip(std::string_view choices) {
    const size_t before = rest_.size();
    while (OneOf(choices) != 0) {
    }
    return rest_.size() < before;
  }

  bool Word(std::string_view word) {
    if (!absl::StartsWithIgnoreCase(rest_, word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // Consumes one of `names`, whole or cut to three letters or more. Returns its number, counted
  // from 1, or 0 if none comes next.
  template <size_t kCount>
  int Name(const std::array<std::string_view, kCount>& names) {
    const std::string_view word(rest_.begin(),
                                std::ranges::find_if_not(rest_, absl::ascii_isalpha));
    for (size_t i = 0; word.size() >= 3 && i < kCount; ++i) {
      if (!absl::StartsWithIgnoreCase(names.at(i), word)) continue;
      rest_.remove_prefix(word.size());
      return static_cast<int>(i) + 1;
    }
    return 0;
  }

 private:
  std::string_view rest_;
};

struct Day {
  Scanner::Number year;
  int month = 0;
  std::optional<int> day;
};

constexpr std::string_view kBetweenWords = " -/.,";

void SkipOrdinal(Scanner& text) {
  for (const std::string_view suffix : {"st", "nd", "rd", "th"}) {
    if (text.Word(suffix)) return;
  }
}

// Reads the rest of "Jan 5, 2024" or "January 2024", after the month.
std::optional<Day> AfterMonthName(Scanner& text, int month) {
  text.Skip(kBetweenWords);
  const Scanner::Number first = text.Digits();
  if (first.digits == 4) return Day{first, month};
  SkipOrdinal(text);
  if (!first.IsShort() || !text.Skip(kBetweenWords)) return std::nullopt;
  return Day{text.Digits(), month, first.value};
}

// Reads the rest of "2024-01-05", "2024/Jan/5" or "2024-01", after the year.
std::optional<Day> AfterYear(Scanner& text, Scanner::Number year) {
  const char mark = text.OneOf("-/.");
  Scanner::Number month = text.Digits();
  if (month.digits == 0) month = {text.Name(kMonths), 2};
  if (mark == 0 || !month.IsShort()) return std::nullopt;
  // 2024.01 is a number.
  if (text.done() && mark != '.' && month.digits == 2) return Day{year, month.value};
  if (text.OneOf({&mark, 1}) == 0) return std::nullopt;
  const Scanner::Number day = text.Digits();
  return day.IsShort() ? std::optional(Day{year, month.value, day.value}) : std::nullopt;
}

// Reads the rest of "5 Jan 2024", "5/1/2024" or "01/2024", after the first number.
std::optional<Day> AfterShortNumber(Scanner& text, int first, DayOrder order) {
  Scanner named = text;
  SkipOrdinal(named);
  named.Skip(kBetweenWords);
  if (const int month = named.Name(kMonths); month != 0) {
    text = named;
    text.Skip(kBetweenWords);
    return Day{text.Digits(), month, first};
  }
  const char mark = text.OneOf("-/.");
  const Scanner::Number second = text.Digits();
  if (mark == '/' && second.digits == 4 && text.done()) return Day{second, first};
  if (mark == 0 || !second.IsShort() || text.OneOf({&mark, 1}) == 0) return std::nullopt;
  const Scanner::Number year = text.Digits();
  // 1.2.10 is more likely a version, and 10-11-12 may have its year at either end.
  if (mark != '/' && year.digits != 4) return std::nullopt;
  if (mark == '.' || order == DayOrder::kDayFirst) return Day{year, second.value, first};
  return Day{year, first, second.value};
}

std::optional<Day> ScanDay(Scanner& text, DayOrder order) {
  if (text.Name(kWeekdays) != 0) text.Skip(", ");
  if (const int month = text.Name(kMonths); month != 0) return AfterMonthName(text, month);
  const Scanner::Number first = text.Digits();
  if (first.digits == 4) return AfterYear(text, first);
  return first.IsShort() ? AfterShortNumber(text, first.value, order) : std::nullopt;
}

// Reads a time zone, as seconds east of UTC.
std::optional<int> ScanZone(Scanner& text) {
  text.Skip(" ");
  if (text.Word("Z")) return 0;
  if (!text.Word("UTC")) text.Word("GMT");
  const char sign = text.OneOf("+-");
  if (sign == 0) return 0;
  const Scanner::Number hours = text.Digits(2);
  text.OneOf(":");
  const Scanner::Number minutes = text.Digits(2);
  const int seconds = text.OneOf(":") != 0 ? text.Digits(2).value : 0;  // As in local mean time.
  if (hours.digits == 0 || hours.value > 23 || minutes.value > 59) return std::nullopt;
  return (sign == '-' ? -1 : 1) * (3600 * hours.value + 60 * minutes.value + seconds);
}

// Reads a time of day, as microseconds since midnight, UTC. It sets `offset` to the zone's, if
// there is one.
std::optional<int64_t> ScanTime(Scanner& text, std::optional<int>& offset) {
  Scanner::Number hour = text.Digits();
  if (!hour.IsShort() || text.OneOf(":") == 0) return std::nullopt;
  const Scanner::Number minute = text.Digits();
  const Scanner::Number second = text.OneOf(":") != 0 ? text.Digits() : Scanner::Number{0, 2};
  Scanner::Number fraction;
  if (text.OneOf(".,") != 0) {
    fraction = text.Digits(6);
    text.Skip("0123456789");
    for (; fraction.digits < 6; ++fraction.digits) fraction.value *= 10;
  }
  text.Skip(" ");
  if (const bool morning = text.Word("AM"); morning || text.Word("PM")) {
    if (hour.value > 12) return std::nullopt;
    hour.value = hour.value % 12 + (morning ? 0 : 12);
  }
  const bool zoned = !text.done();
  const std::optional<int> zone = ScanZone(text);
  if (!zone || minute.digits != 2 || second.digits != 2 || hour.value > 24 || minute.value > 59 ||
      second.value > 60) {
    return std::nullopt;
  }
  const int64_t seconds = 3600 * hour.value + 60 * minute.value + second.value - *zone;
  if (zoned) offset = zone;
  return seconds * kMicrosPerSecond + fraction.value;
}

int64_t MicrosOf(absl::CivilDay day) {
  return (day - absl::CivilDay(1970, 1, 1)) * 86'400 * kMicrosPerSecond;
}

// Reads a quarter or an ISO week: "2024Q1", "2024-Q1", "Q1 2024", "2024-W05" or "2024-W05-3".
std::optional<Date> ParsePeriod(Scanner text) {
  Scanner::Number year = text.Digits();
  if (year.digits == 4) text.OneOf("- /");
  const char kind = text.OneOf("QqWw");
  if (kind == 0) return std::nullopt;
  const Scanner::Number number = text.Digits(2);
  if (year.digits == 0 && text.OneOf("- /") != 0) year = text.Digits();
  if (year.digits != 4 || year.value < 1600 || year.value > 2400 || number.value < 1) {
    return std::nullopt;
  }
  if (kind == 'Q' || kind == 'q') {
    if (number.value > 4 || !text.done()) return std::nullopt;
    const absl::CivilMonth first(year.value, 3 * number.value - 2);
    return Date{MicrosOf(first), MicrosOf(first + 3)};
  }
  const bool one_day = text.OneOf("-") != 0;
  const int day = one_day ? text.Digits(1).value : 1;
  if (number.value > 53 || day < 1 || day > 7 || !text.done()) return std::nullopt;
  const absl::CivilDay first =
      absl::CivilDay(1970, 1, 1) + MondayOfWeek(year.value, number.value) + (day - 1);
  return Date{MicrosOf(first), MicrosOf(first + (one_day ? 1 : 7))};
}

}  // namespace

int64_t MondayOfWeek(int year, int week) {
  // The first week is the one that has 4 January.
  const absl::CivilDay first = absl::PrevWeekday(absl::CivilDay(year, 1, 5), absl::Weekday::monday);
  return first + int64_t{7} * (week - 1) - absl::CivilDay(1970, 1, 1);
}

std::optional<Date> ParseDate(std::string_view text, DayOrder order) {
  Scanner scanner(text);
  const std::optional<Day> named = ScanDay(scanner, order);
  if (!named) return ParsePeriod(Scanner(text));
  if (named->year.digits != 2 && named->year.digits != 4) return std::nullopt;
  Date date{.short_year = named->year.digits == 2};
  int year = named->year.value;
  if (date.short_year) year += year < 69 ? 2000 : 1900;
  const absl::CivilDay day(year, named->month, named->day.value_or(1));
  if (day.year() != year || day.month() != named->month) return std::nullopt;
  date.micros = MicrosOf(day);
  if (scanner.done()) {
    date.end_micros = MicrosOf(named->day ? day + 1 : absl::CivilDay(absl::CivilMonth(day) + 1));
    return date;
  }
  if (!named->day || !scanner.Skip("T, ")) return std::nullopt;
  const std::optional<int64_t> time = ScanTime(scanner, date.offset);
  if (!time || !scanner.done()) return std::nullopt;
  date.micros += *time;
  date.end_micros = date.micros + 1;
  return date;
}

std::optional<double> EndOfPeriod(const std::string& text) {
  const std::string full = text.size() == 4 ? text + "-12" : text;  // A year.
  const std::optional<Date> date = ParseDate(full, DayOrder::kDayFirst);
  const std::optional<Date> other = ParseDate(full, DayOrder::kMonthFirst);
  if (!date || !other || date->micros != other->micros) return std::nullopt;
  return static_cast<double>(date->end_micros) / kMicrosPerSecond;
}

std::string DateText(double seconds) {
  const absl::Time time = absl::FromUnixMicros(std::llround(seconds * kMicrosPerSecond));
  return absl::FormatTime(std::fmod(seconds, 86'400) == 0 ? "%E4Y-%m-%d" : "%E4Y-%m-%dT%H:%M:%E*SZ",
                          time, absl::UTCTimeZone());
}

}  // namespace muster
