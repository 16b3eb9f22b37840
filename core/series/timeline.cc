#include "core/series/timeline.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "absl/time/civil_time.h"
#include "core/data/dates.h"

namespace muster {
namespace {

using Unit = Frequency::Unit;

constexpr absl::CivilDay kEpoch(1970, 1, 1);
constexpr double kFirstMonday = 4 * kDay;

int64_t StepsInWeek(const Frequency& spacing) { return std::llround(kWeek / spacing.count); }

double OpenTime(const Frequency& spacing, int64_t position) {
  int64_t rest = FloorMod(position, spacing.OpenInWeek());
  const int64_t weeks = (position - rest) / spacing.OpenInWeek();
  auto range = spacing.open.begin();
  for (; rest >= range->size(); ++range) rest -= range->size();
  return kFirstMonday +
         static_cast<double>(weeks * StepsInWeek(spacing) + range->begin + rest) * spacing.count;
}

double MonthDayTime(const std::vector<int>& days, int64_t position) {
  const int64_t part = FloorMod(position, std::ssize(days));
  const absl::CivilMonth month = absl::CivilMonth(kEpoch) + (position - part) / std::ssize(days);
  const absl::CivilDay day =
      std::min(absl::CivilDay(month + 1) - 1, absl::CivilDay(month) + (days[part] - 1));
  return static_cast<double>(day - kEpoch) * kDay;
}

}  // namespace

double Timeline::TimeOf(int64_t position) const {
  if (!spacing.open.empty()) return anchor + OpenTime(spacing, position);
  if (spacing.unit == Unit::kPartOfMonth)
    return anchor + MonthDayTime(spacing.month_days, position);
  const double steps = static_cast<double>(position) * spacing.count;
  if (spacing.unit == Unit::kSecond) return anchor + steps;
  if (spacing.unit == Unit::kBusinessDay) {
    return kFirstMonday + anchor + (steps + 2 * std::floor(steps / 5)) * kDay;
  }
  const double days = std::floor(anchor / kDay);
  const absl::CivilDay first = kEpoch + static_cast<int64_t>(days);
  const absl::CivilMonth month = absl::CivilMonth(first) + static_cast<int64_t>(steps);
  const absl::CivilDay last = absl::CivilDay(month + 1) - 1;
  const absl::CivilDay day =
      month_end ? last : std::min(last, absl::CivilDay(month) + (first.day() - 1));
  return anchor + (static_cast<double>(day - kEpoch) - days) * kDay;
}

int64_t Timeline::StepOf(double time, bool floor) const {
  const double steps = (time - anchor - kFirstMonday) / spacing.count;
  return static_cast<int64_t>(std::floor(steps + (floor ? 1e-9 : 0.5)));
}

bool Timeline::IsClosed(double time, bool floor) const {
  if (spacing.open.empty()) return false;
  const int64_t step = FloorMod(StepOf(time, floor), StepsInWeek(spacing));
  return spacing.OpenBefore(step + 1) == spacing.OpenBefore(step);
}

int64_t Timeline::Floor(double time) const {
  if (!spacing.open.empty()) {
    const int64_t step = StepOf(time, /*floor=*/true);
    const int64_t within = FloorMod(step, StepsInWeek(spacing));
    return (step - within) / StepsInWeek(spacing) * spacing.OpenInWeek() +
           spacing.OpenBefore(within + 1) - 1;
  }
  auto position = static_cast<int64_t>(std::floor((time - anchor) / spacing.Seconds()));
  // Uneven steps, and rounding, leave the guess a few steps out at most.
  for (int tries = 0; tries < 8 && TimeOf(position) > time; ++tries) --position;
  for (int tries = 0; tries < 8 && TimeOf(position + 1) <= time; ++tries) ++position;
  return position;
}

int64_t Timeline::Nearest(double time) const {
  const int64_t before = Floor(time);
  return time - TimeOf(before) <= TimeOf(before + 1) - time ? before : before + 1;
}

int64_t Timeline::Ceiling(double time) const {
  const int64_t before = Floor(time);
  return TimeOf(before) < time ? before + 1 : before;
}

bool IsWeekend(double time) {
  const double weeks = (time - kFirstMonday) / kWeek;
  return (weeks - std::floor(weeks)) * kWeek >= 5 * kDay - 0.5;
}

std::string TimeText(double time, bool dated) {
  if (dated) return DateText(time);
  return time == std::floor(time) ? absl::StrFormat("%.0f", time) : absl::StrFormat("%.12g", time);
}

}  // namespace muster
