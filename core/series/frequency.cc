#include "core/series/frequency.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace muster {
namespace {

using Unit = Frequency::Unit;

struct Named {
  Frequency size;
  std::string_view spellings;  // Frequency::Text uses the first.
};

// Largest first within each unit.
constexpr std::array<Named, 11> kNames = {{
    {{Unit::kMonth, 12}, "y year years yearly annual a ys ye"},
    {{Unit::kMonth, 3}, "q quarter quarters quarterly qs qe"},
    {{Unit::kMonth, 1}, "mo month months monthly me"},
    {{Unit::kBusinessDay, 1}, "b business"},
    {{Unit::kSecond, kWeek}, "w week weeks weekly"},
    {{Unit::kSecond, kDay}, "d day days daily"},
    {{Unit::kSecond, kHour}, "h hour hours hourly"},
    {{Unit::kSecond, kMinute}, "min minute minutes m t"},
    {{Unit::kSecond, 1}, "s sec second seconds"},
    {{Unit::kSecond, 1e-3}, "ms millisecond milliseconds"},
    {{Unit::kSecond, 1e-6}, "us microsecond microseconds"},
}};

struct Cycle {
  double seconds;
  int repeats;  // How many earlier cycles get lags.
  int reach;    // How many steps to each side get lags too.
};

constexpr std::array<Cycle, 5> kCycles = {
    {{kMinute, 3, 1}, {kHour, 3, 2}, {kDay, 7, 1}, {kWeek, 4, 1}, {kMeanYear, 3, 1}}};

// A default lag that goes further back than this, and than one season, needs more history than most
// series have.
constexpr int kLongestLag = 1200;
constexpr int kLongestSeason = 1440;
constexpr double kLongestCycle = 2100;  // In steps: a week of five minutes is within it.

double StepsIn(double seconds, const Frequency& frequency) {
  // Business days are uneven, but always five to the week.
  if (frequency.unit == Unit::kBusinessDay && seconds < kWeek) return 0;
  return seconds / frequency.Seconds();
}

// Like StepsIn, but counts only the open steps. It gives 0 for a day if open days differ in length.
double PointsIn(double seconds, const Frequency& frequency) {
  if (frequency.open.empty() || seconds < kDay) return StepsIn(seconds, frequency);
  if (seconds > kDay) return static_cast<double>(frequency.OpenInWeek()) * seconds / kWeek;
  const int64_t steps = std::llround(kDay / frequency.count);
  std::set<int64_t> lengths;
  for (int day = 0; day < 7; ++day) {
    lengths.insert(frequency.OpenBefore((day + 1) * steps) - frequency.OpenBefore(day * steps));
  }
  lengths.erase(0);
  return lengths.size() == 1 ? static_cast<double>(*lengths.begin()) : 0;
}

// The days of the month that have a point, for a `name` such as "2/mo" or "sms". Empty for any
// other name.
std::vector<int> MonthDaysNamed(std::string_view name) {
  if (name == "2/mo" || name == "sms") return {1, 15};
  if (name == "sm" || name == "sme") return {15, Frequency::kLastDay};
  if (name == "3/mo") return {1, 11, 21};
  return name == "4/mo" ? std::vector{1, 8, 15, 22} : std::vector<int>();
}

}  // namespace

std::optional<Frequency> Frequency::Parse(std::string_view text) {
  if (std::vector<int> days = MonthDaysNamed(absl::AsciiStrToLower(text)); !days.empty()) {
    return Frequency{.unit = Unit::kPartOfMonth, .month_days = std::move(days)};
  }
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
  int count = 1;
  if (digits > 0 && !absl::SimpleAtoi(text.substr(0, digits), &count)) return std::nullopt;
  const std::string_view given = absl::StripAsciiWhitespace(text.substr(digits));
  const std::string name = given == "M" || given == "MS" ? "mo" : absl::AsciiStrToLower(given);
  for (const Named& named : kNames) {
    for (const std::string_view spelling : absl::StrSplit(named.spellings, ' ')) {
      if (spelling != name) continue;
      const Frequency frequency{named.size.unit, named.size.count * count};
      const bool sound = count > 0 && frequency.Seconds() <= 1000 * kMeanYear;
      return sound ? std::optional(frequency) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::string Frequency::Text() const {
  if (unit == Unit::kPartOfMonth) return absl::StrCat(month_days.size(), "/mo");
  for (const Named& named : kNames) {
    const double times = count / named.size.count;
    const bool whole = times > 0.5 && std::abs(times - std::round(times)) < 1e-9 * times;
    if (named.size.unit != unit || (!whole && &named != &kNames.back())) continue;
    return absl::StrCat(std::llround(times), named.spellings.substr(0, named.spellings.find(' ')));
  }
  return "";
}

double Frequency::Seconds() const {
  if (unit == Unit::kBusinessDay) return count * kWeek / 5;
  if (unit == Unit::kPartOfMonth) return kMeanMonth / static_cast<double>(month_days.size());
  return unit == Unit::kMonth ? count * kMeanMonth : count;
}

int64_t Frequency::OpenBefore(int64_t step) const {
  int64_t points = 0;
  for (const Range range : open) points += std::clamp(step, range.begin, range.end) - range.begin;
  return points;
}

int Frequency::Season() const {
  for (const double period : {kDay, kWeek, kMeanYear, kHour, kMinute}) {
    const double steps = PointsIn(period, *this);
    const bool fits = period == kMeanYear || std::abs(steps - std::round(steps)) < 1e-6;
    if (fits && steps > 1.99 && steps <= kLongestSeason) return static_cast<int>(std::round(steps));
  }
  return 1;
}

int Frequency::LongSeason(int season) const {
  if (season != Season()) return 0;
  for (const Cycle& cycle : kCycles) {
    const double seasons = std::round(PointsIn(cycle.seconds, *this) / season);
    if (season > 1 && seasons > 1)
      return seasons * season <= 7 * kLongestSeason ? static_cast<int>(seasons) * season : 0;
  }
  return 0;
}

std::vector<double> Frequency::Cycles() const {
  std::vector<double> periods;
  for (const Cycle& cycle : kCycles) {
    const double steps = StepsIn(cycle.seconds, *this);
    if (steps > 1.99 && steps <= kLongestCycle) periods.push_back(cycle.seconds);
  }
  return periods;
}

std::vector<int> DefaultLags(const std::optional<Frequency>& frequency, int season) {
  std::set<int> lags = {1, 2, 3, 4, 5, 6, 7};
  const auto add = [&](double steps, int repeats, int reach) {
    const double longest = std::max(kLongestLag, season + 1);
    for (int repeat = 1; steps > 1.99 && repeat <= repeats && repeat * steps < longest; ++repeat) {
      const auto middle = static_cast<int>(std::round(repeat * steps));
      for (int lag = std::max(1, middle - reach); lag <= middle + reach; ++lag) lags.insert(lag);
    }
  };
  if (frequency) {
    for (const Cycle& cycle : kCycles) {
      add(PointsIn(cycle.seconds, *frequency), cycle.repeats, cycle.reach);
    }
  }
  if (!frequency || season != frequency->Season()) {
    add(season, 7, 1);
  }
  return {lags.begin(), lags.end()};
}

}  // namespace muster
