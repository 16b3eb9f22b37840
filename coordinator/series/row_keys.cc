#include "coordinator/series/row_keys.h"

#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/civil_time.h"
#include "core/base/wording.h"
#include "core/data/dates.h"
#include "core/data/schema.h"
#include "core/wire/series.h"

namespace muster {
namespace {

enum Part : uint8_t { kYear, kMonth, kDayOfMonth, kHours, kMinutes, kSeconds, kParts };

bool IsNamed(const Column& column, std::string_view word) {
  return absl::StrContains(absl::AsciiStrToLower(column.name), word);
}

// Whether a column after the year holds a week or a day of the year, which its name tells.
bool SetsWholeDate(const Column& column, Part next) {
  return next == kMonth && (IsNamed(column, "week") || IsNamed(column, "day"));
}

bool IsQuarter(const Column& column, Part next) {
  return next == kMonth && (IsNamed(column, "quarter") || IsNamed(column, "qtr") ||
                            absl::EqualsIgnoreCase(column.name, "q"));
}

// Builds a time from its parts, largest first.
class TimeBuilder {
 public:
  // Each Add method returns whether its value is a part that may come next.
  bool AddDate(double seconds) {
    if (next_ != kYear) return false;
    seconds_ = seconds;
    parts_[kYear] = 1970;
    next_ = kHours;
    return true;
  }

  bool AddNumber(const Column& column, double number) {
    static constexpr std::array<Range, kParts> kRanges = {
        {{1000, 10'000}, {1, 13}, {1, 32}, {0, 25}, {0, 60}, {0, 61}}};
    if (next_ == kParts || number != std::floor(number) || std::abs(number) > 1e4) return false;
    auto value = static_cast<int>(number);
    if (SetsWholeDate(column, next_)) {
      const bool week = IsNamed(column, "week");
      const absl::CivilDay day = week ? kEpoch + MondayOfWeek(parts_[kYear], value)
                                      : absl::CivilDay(parts_[kYear], 1, value);
      parts_ = {static_cast<int>(day.year()), day.month(), day.day()};
      next_ = week ? kParts : kHours;
      return value >= (week ? 0 : 1) && value <= (week ? 53 : 366);
    }
    if (IsQuarter(column, next_)) value = 3 * value - 2;
    parts_.at(next_) = value;
    const Range range = kRanges.at(std::exchange(next_, static_cast<Part>(next_ + 1)));
    return value >= range.begin && value < range.end &&
           absl::CivilDay(parts_[kYear], parts_[kMonth], parts_[kDayOfMonth]).day() ==
               parts_[kDayOfMonth];
  }

  bool AddText(const std::string& text) {
    if (next_ == kMonth) {  // Such as "Jan" or "Q1".
      const auto date = ParseDate(absl::StrCat(text, " ", parts_[kYear]), DayOrder::kDayFirst);
      if (date) parts_[kMonth] = (kEpoch + date->micros / kMicrosPerSecond / 86'400).month();
      next_ = kDayOfMonth;
      return date.has_value();
    }
    const std::optional<Date> clock = ParseDate("1970-01-01 " + text, DayOrder::kDayFirst);
    if (std::exchange(next_, kParts) != kHours || !clock) return false;
    seconds_ += static_cast<double>(clock->micros) / kMicrosPerSecond;
    offset_ = clock->offset;
    return true;
  }

  RowTime Finish(std::optional<int> offset) const {
    const absl::CivilSecond time(parts_[0], parts_[1], parts_[2], parts_[3], parts_[4], parts_[5]);
    return {seconds_ + static_cast<double>(time - absl::CivilSecond(kEpoch)),
            offset_ ? offset_ : offset};
  }

 private:
  static constexpr absl::CivilDay kEpoch{1970, 1, 1};

  Part next_ = kYear;
  std::array<int, kParts> parts_ = {0, 1, 1};
  double seconds_ = 0;
  std::optional<int> offset_;
};

}  // namespace

std::string SeriesName(const Block& block, size_t row, std::span<const size_t> places,
                       bool verbatim) {
  std::vector<std::string> ids;
  ids.reserve(places.size());
  for (const size_t place : places) {
    ids.push_back(CategoryAt(block.columns[place], row));
    if (!verbatim) ids.back() = WithPlainSpaces(ids.back());
  }
  return JoinIds(ids);
}

void ReadSeriesCodes(const Block& block, std::span<const size_t> places, bool verbatim,
                     Dictionary& names, std::vector<uint32_t>& codes) {
  codes.assign(block.rows.size(), 0);
  if (places.empty()) return;
  // Names are slow to make, and a block has few.
  absl::flat_hash_map<std::vector<double>, uint32_t> known;
  std::vector<double> key(places.size());
  for (size_t row = 0; row < codes.size(); ++row) {
    bool same = row > 0;
    for (size_t i = 0; i < places.size(); ++i) {
      const BlockColumn& column = block.columns[places[i]];
      const double value = column.is_text() ? column.codes[row] : column.numbers[row];
      same &= std::exchange(key[i], value) == value;
    }
    if (same) {
      codes[row] = codes[row - 1];
      continue;
    }
    const auto [entry, added] = known.try_emplace(key);
    if (added) entry->second = names.CodeOf(SeriesName(block, row, places, verbatim));
    codes[row] = entry->second;
  }
}

absl::Status CheckTimeParts(std::span<const Column> columns, std::span<const size_t> places) {
  for (const size_t place : places) {
    const Column& column = columns[place];
    const bool first = place == places.front();
    if (column.type == ColumnType::kNumber ||
        column.type == (first ? ColumnType::kTime : ColumnType::kText)) {
      continue;
    }
    return Invalid("the time, \"", column.name, "\", holds ", Contents(column.type),
                   first ? ", not dates or numbers. If its dates have a form of their own, set the "
                           "source's date_format."
                         : ". List the date or the year first, and then the smaller parts.");
  }
  return absl::OkStatus();
}

absl::StatusOr<RowTime> TimeOfRow(const Block& block, size_t row, std::span<const Column> columns,
                                  std::span<const size_t> places, std::optional<int> offset) {
  if (places.size() == 1) return RowTime{block.columns[places.front()].numbers[row], offset};
  TimeBuilder builder;
  for (const size_t place : places) {
    const BlockColumn& values = block.columns[place];
    bool fits = false;
    if (values.is_text()) {
      fits = builder.AddText(values.words[values.codes[row]]);
    } else if (columns[place].type == ColumnType::kTime) {
      fits = builder.AddDate(values.numbers[row]);
    } else {
      fits = builder.AddNumber(columns[place], values.numbers[row]);
    }
    if (fits) continue;
    return Invalid("row ", block.rows.begin + row + 1, ", column \"", columns[place].name,
                   "\": ", Quoted(CategoryAt(values, row)),
                   " is not the next part of a time. The parts are a date, or a year, a month and "
                   "a day; then a time such as 09:30, or hours, minutes and seconds.");
  }
  return builder.Finish(offset);
}

}  // namespace muster
