#include "client/sources/formats/arrow_times.h"

#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "arrow/type.h"
#include "arrow/util/key_value_metadata.h"
#include "core/data/dates.h"
#include "core/series/timeline.h"
#include "simdjson.h"

namespace muster {

std::optional<Periods> Periods::Of(const arrow::Field& field) {
  const auto metadata = field.metadata();
  if (metadata == nullptr || metadata->Get("ARROW:extension:name").ValueOr("") != "pandas.period") {
    return std::nullopt;
  }
  simdjson::dom::parser parser;
  std::string_view frequency;
  if (parser.parse(metadata->Get("ARROW:extension:metadata").ValueOr(""))["freq"].get(frequency) !=
      simdjson::SUCCESS) {
    return std::nullopt;
  }
  // A frequency is like "Q-MAR": quarters of a year that ends in March. A multiple, such as "2D",
  // is stored as a count of single units, so its number is dropped.
  frequency.remove_prefix(std::min(frequency.size(), frequency.find_first_not_of("0123456789")));
  const std::pair<std::string, std::string> parts = absl::StrSplit(frequency, '-');
  const auto& [unit, end] = parts;
  const auto place_in = [&](std::string_view names) {
    const size_t at = end.empty() ? std::string_view::npos : names.find(end);
    const size_t place = std::min(at, names.size() - 3) / 4;
    return static_cast<double>(place);
  };
  Periods periods;
  if (unit == "Y" || unit == "A" || unit == "Q" || unit == "M") {
    const std::map<std::string, int> months = {{"Y", 12}, {"A", 12}, {"Q", 3}, {"M", 1}};
    periods.months_ = months.at(unit);
    periods.first_ = place_in("JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC") - 11;
    return periods;
  }
  const std::map<std::string, double> seconds = {
      {"w", kWeek},   {"d", kDay}, {"b", kDay},  {"h", kHour}, {"min", kMinute},
      {"t", kMinute}, {"s", 1},    {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}};
  const auto found = seconds.find(absl::AsciiStrToLower(unit));
  if (found == seconds.end()) return std::nullopt;
  periods.seconds_ = found->second;
  periods.business_ = unit == "B";
  // Week 1 ends on the first day of the named weekday from Sunday, 4 January 1970 on.
  if (unit == "W")
    periods.first_ = (end.empty() ? 0 : place_in("SUN MON TUE WED THU FRI SAT")) * kDay - 10 * kDay;
  return periods;
}

double Periods::StartOf(int64_t count) const {
  if (months_ > 0) {
    const absl::CivilMonth month =
        absl::CivilMonth(1970, 1) + (count * months_ + std::llround(first_));
    return static_cast<double>(absl::CivilDay(month) - absl::CivilDay(1970, 1, 1)) * kDay;
  }
  // Day 0 is a Thursday.
  if (business_) count += (count + 3 - FloorMod(count + 3, 5)) / 5 * 2;
  return first_ + static_cast<double>(count) * seconds_;
}

absl::Status ZoneOffsets(const std::string& zone, std::span<const double> times,
                         std::vector<double>& offsets) {
  absl::TimeZone rules;
  if (const auto fixed = ParseDate("1970-01-01T00:00" + zone, DayOrder::kDayFirst)) {
    rules = absl::FixedTimeZone(fixed->offset.value_or(0));
  } else if (!absl::LoadTimeZone(zone, &rules)) {
    return Invalid("this machine does not know the time zone \"", zone, "\"; install tzdata");
  }
  offsets.clear();
  for (const double time : times) {
    offsets.push_back(
        std::isnan(time) ? 0 : rules.At(absl::FromUnixSeconds(std::llround(time))).offset);
  }
  return absl::OkStatus();
}

}  // namespace muster
