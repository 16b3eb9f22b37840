#include "coordinator/series/times/calendars.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/time/civil_time.h"

namespace muster {
namespace {

constexpr size_t kMostMonthDays = 4;
constexpr size_t kMostOpenStretches = 256;

// How often each step of a day, or of a week, came round, and how often it had a row.
class Occupancy {
 public:
  explicit Occupancy(int64_t period) : period_(period), rows_(period), changes_(period + 1) {}

  void AddRow(int64_t step) { ++rows_[FloorMod(step, period_)]; }

  void AddSeries(Range steps) {
    all_ = all_.size() == 0
               ? steps
               : Range{std::min(all_.begin, steps.begin), std::max(all_.end, steps.end)};
    const int64_t begin = FloorMod(steps.begin, period_);
    const int64_t end = FloorMod(steps.end, period_);
    changes_[0] += steps.size() / period_ + (end < begin ? 1 : 0);
    ++changes_[begin];
    --changes_[end];
  }

  // For each step, whether it is closed.
  std::vector<bool> Closed() const {
    std::vector<int64_t> chances(period_ + 1);
    std::partial_sum(changes_.begin(), changes_.end(), chances.begin());
    double rows = 0;
    double open_chances = 0;
    for (int64_t step = 0; step < period_; ++step) {
      rows += static_cast<double>(rows_[step]);
      open_chances += rows_[step] > 0 ? static_cast<double>(chances[step]) : 0;
    }
    const double filled = std::min(rows / open_chances, 0.9999);
    std::vector<bool> closed(period_);
    // The scan starts at a step that has a row, so that no empty stretch is cut in two.
    const int64_t first = std::ranges::max_element(rows_) - rows_.begin();
    for (Range run{first, first}; run.end < first + period_;) {
      run = {run.end + 1, run.end + 1};
      double missed = 0;
      int64_t passes = INT64_MAX;
      for (; rows_[run.end % period_] == 0; ++run.end) {
        missed += static_cast<double>(chances[run.end % period_]);
        passes = std::min(passes, PassesOf(run.end));
      }
      // With few passes, the steps that have rows say little of how full the others should be.
      const int64_t needed = filled < 0.8 ? 8 : 3 - std::min<int64_t>(run.size() - 1, 1);
      if (passes < needed || -missed * std::log1p(-filled) < 6 + std::log(period_)) continue;
      for (int64_t step = run.begin; step < run.end; ++step) closed[step % period_] = true;
    }
    return closed;
  }

 private:
  // Counts the days or weeks in which `step` lies between the first row and the last.
  int64_t PassesOf(int64_t step) const {
    return (all_.size() - FloorMod(step - all_.begin, period_) + period_ - 1) / period_;
  }

  int64_t period_;
  std::vector<int64_t> rows_;
  // A difference array of the number of times that each step came round.
  std::vector<int64_t> changes_;
  Range all_;
};

// Counts the neighbouring stamps, in a sample, that are exactly `seconds` apart.
int64_t StepsApart(std::span<const Stamps> series, double seconds) {
  int64_t count = 0;
  ForSampledStamps(series, [&](const Stamps& stamps, size_t i) {
    count += i > 0 && stamps[i].time - stamps[i - 1].time == seconds ? 1 : 0;
  });
  return count;
}

}  // namespace

std::vector<int> FindMonthDays(std::span<const Stamps> series) {
  std::vector<absl::CivilDay> rest;
  ForSampledStamps(series, [&](const Stamps& stamps, size_t i) {
    rest.push_back(absl::CivilDay(1970, 1, 1) + std::llround(std::floor(stamps[i].time / kDay)));
  });
  std::ranges::sort(rest);
  rest.erase(std::ranges::unique(rest).begin(), rest.end());
  const auto all = static_cast<double>(rest.size());
  const auto months = absl::CivilMonth(rest.back()) - absl::CivilMonth(rest.front()) + 1;
  std::vector<int> days;
  while (days.size() < kMostMonthDays) {
    const auto is_on = [](int day) {
      return [day](absl::CivilDay date) {
        return date.day() == day || (date.day() < day && (date + 1).day() == 1);
      };
    };
    std::pair<int64_t, int> best;
    for (int day = 1; day <= Frequency::kLastDay; ++day) {
      best = std::max(best, {std::ranges::count_if(rest, is_on(day)), day});
    }
    // Paydays move off weekends, and so keep their day in only five months of seven.
    if (best.first < 3 || 2 * best.first <= months) break;
    days.push_back(best.second);
    std::erase_if(rest, is_on(best.second));
  }
  std::ranges::sort(days);
  const bool fits = days.size() > 1 && static_cast<double>(rest.size()) < 0.35 * all;
  return fits ? days : std::vector<int>();
}

std::vector<Range> FindOpenSteps(std::span<const Stamps> series, const Frequency& spacing,
                                 bool coarsened) {
  if (!spacing.IsEven() || spacing.count < 1 || std::fmod(kDay, spacing.count) != 0) return {};
  const int64_t day = std::llround(kDay / spacing.count);
  Occupancy daily(day);
  Occupancy weekly(7 * day);
  for (const Stamps& stamps : series) {
    const Timeline timeline = coarsened ? CalendarTimeline(spacing) : FitTimeline(stamps, spacing);
    const int64_t first = timeline.StepOf(stamps.front().time, coarsened);
    int64_t last = first - 1;
    for (const Stamp& stamp : stamps) {
      const int64_t step = timeline.StepOf(stamp.time, coarsened);
      if (std::exchange(last, step) == step) continue;
      daily.AddRow(step);
      weekly.AddRow(step);
    }
    daily.AddSeries({first, last + 1});
    weekly.AddSeries({first, last + 1});
  }
  const std::vector<bool> by_day = daily.Closed();
  const std::vector<bool> by_week = weekly.Closed();
  std::vector<Range> open;
  for (int64_t step = 0; step < 7 * day; ++step) {
    if (by_day[step % day] || by_week[step]) continue;
    if (open.empty() || open.back().end != step) open.push_back({step, step});
    ++open.back().end;
  }
  if (open.front().size() == 7 * day || open.size() > kMostOpenStretches) open.clear();
  return open;
}

bool KeepsLocalTime(std::span<const Stamps> utc, std::span<const Stamps> local,
                    const std::optional<Frequency>& given) {
  const std::optional<Frequency> found = InferSpacing(local, /*dated=*/true);
  const std::optional<Frequency> spacing = given ? given : found;
  if (!spacing || !found || spacing->Seconds() >= kDay) return true;
  // A clock that is put forward skips an hour, but just once a year.
  return !FindOpenSteps(local, *spacing, spacing->Seconds() > 1.5 * found->Seconds()).empty() ||
         StepsApart(local, spacing->count) > StepsApart(utc, spacing->count);
}

}  // namespace muster
