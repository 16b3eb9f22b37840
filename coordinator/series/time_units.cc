#include "coordinator/series/time_units.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/time/civil_time.h"
#include "core/data/dates.h"

namespace muster {
namespace {

constexpr absl::CivilSecond kEpoch(1970, 1, 1);
constexpr std::array<std::string_view, 4> kUnixUnits = {"s", "ms", "us", "ns"};
// Months come before weeks, which the same digits would spell.
constexpr std::array<std::string_view, 8> kDigitForms = {
    "yyyymmdd", "yyyymm",     "yyyyww",       "yyyyq",
    "yyyyddd",  "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss"};
constexpr double kLatestDate = 2.5e11;  // Near the year 9999.

double SecondsOf(absl::CivilSecond time) { return static_cast<double>(time - kEpoch); }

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

bool AreDates(std::span<const Stamps> series, std::string_view form) {
  // The rarer forms are also what a counter looks like for a while.
  const bool one_year = std::ranges::all_of(series, [&](const Stamps& stamps) {
    const double after_year = std::pow(10, form.size() - 4);
    return std::ranges::all_of(stamps, [&](const Stamp& stamp) {
      return std::floor(stamp.time / after_year) == std::floor(stamps[0].time / after_year);
    });
  });
  double earliest = one_year ? 1970 : 1880;
  if (form == "yyyymmdd" || form == "yyyymm") earliest = 1700;
  return std::ranges::all_of(series, [&](const Stamps& stamps) {
    return std::ranges::all_of(stamps, [&](const Stamp& stamp) {
      const double year = FromDigits(stamp.time, form) / kMeanYear + 1970;
      return year > earliest && year < 2200;
    });
  });
}

}  // namespace

std::vector<std::string> TimeUnits() {
  std::vector<std::string> units(kUnixUnits.begin(), kUnixUnits.end());
  units.insert(units.end(), kDigitForms.begin(), kDigitForms.end());
  units.emplace_back("none");
  return units;
}

std::string InferTimeUnit(std::span<const Stamps> series, const std::string& trained,
                          bool all_forms) {
  if (std::ranges::count(kDigitForms, trained) > 0 && AreDates(series, trained)) return trained;
  for (const std::string_view form :
       std::span(kDigitForms).first(all_forms ? kDigitForms.size() : 2)) {
    if (AreDates(series, form)) return std::string(form);
  }
  std::vector<double> times;
  ForSome(series, [&](const Stamps& stamps, size_t i) { times.push_back(stamps[i].time); });
  double usual = Median(times);
  for (const std::string_view unit : kUnixUnits) {
    if (usual >= 1e8 && usual < 1e11) return std::string(unit);
    usual /= 1000;
  }
  return "none";
}

double InSeconds(double number, const std::string& unit) {
  if (unit.starts_with("yyyy")) return FromDigits(number, unit);
  for (const std::string_view name : kUnixUnits) {
    if (unit == name) return std::abs(number) < kLatestDate ? number : kMissingNumber;
    if (unit != "none") number /= 1000;
  }
  return std::isfinite(number) ? number : kMissingNumber;
}

}  // namespace muster
