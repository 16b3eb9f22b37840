
#include "core/series/time_units.h"

#include <array>
#include <cmath>

#include "absl/time/civil_time.h"
#include "core/data/dates.h"
#include "core/series/frequency.h"

namespace muster {
namespace {

constexpr absl::CivilSecond kEpochSecond(1970, 1, 1);
constexpr double kLatestDate = 2.5e11;  // Near the year 9999.

double SecondsOf(absl::CivilSecond time) { return static_cast<double>(time - kEpochSecond); }

double FromDigits(double number, std::string_view form) {
  const double after_year = std::pow(10, form.size() - 4);
  if (number != std::floor(number) || number < 1000 * after_year || number >= 10'000 * after_year) {
    return kMissingNumber;
  }
  const auto year = static_cast<int>(number / after_year);
  auto rest = static_cast<int64_t>(std::fmod(number, after_year));
  if (form == "yyyyww") {
    if (rest > 53) return kMissingNumber;
    return static_cast<double>(MondayOfWeek(year, static_cast<int>(rest))) * kDay;
  }
  if (form == "yyyyq" || form == "yyyyddd") {
    const auto day =
        form == "yyyyq" ? absl::CivilDay(year, 3 * rest - 2, 1) : absl::CivilDay(year, 1, rest);
    return day.year() == year ? SecondsOf(day) : kMissingNumber;
  }
  std::array<int64_t, 5> parts = {1, 1, 0, 0, 0};
  for (size_t i = (form.size() - 4) / 2; i-- > 0; rest /= 100) parts.at(i) = rest % 100;
  const absl::CivilSecond time(year, parts[0], parts[1], parts[2], parts[3], parts[4]);
  const bool sound = parts == std::array<int64_t, 5>{time.month(), time.day(), time.hour(),
                                                     time.minute(), time.second()};
  return sound ? SecondsOf(time) : kMissingNumber;
}

}  // namespace

std::vector<std::string> TimeUnits() {
  std::vector<std::string> units(kUnixUnits.begin(), kUnixUnits.end());
  units.insert(units.end(), kDigitForms.begin(), kDigitForms.end());
  units.emplace_back("none");
  return units;
}

double InSeconds(double number, std::string_view unit) {
  if (unit.starts_with("yyyy")) return FromDigits(number, unit);
  for (const std::string_view name : kUnixUnits) {
    if (unit == name) return std::abs(number) < kLatestDate ? number : kMissingNumber;
    if (unit != "none") number /= 1000;
  }
  return std::isfinite(number) ? number : kMissingNumber;
}

}  // namespace muster
