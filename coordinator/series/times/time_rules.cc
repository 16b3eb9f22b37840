#include "coordinator/series/times/time_rules.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <numeric>
#include <utility>

#include "absl/time/civil_time.h"
#include "coordinator/series/times/calendars.h"
#include "core/data/block.h"

namespace muster {
namespace {

using Unit = Frequency::Unit;

constexpr absl::CivilDay kEpoch(1970, 1, 1);

// The shortest distance that is common, since longer ones may span gaps. Months differ by up to
// 11%.
double CommonDistance(const std::vector<double>& sorted) {
  std::vector<std::span<const double>> common;
  double covered = 0;
  for (auto begin = sorted.begin(); begin != sorted.end();) {
    const auto end = std::upper_bound(begin, sorted.end(), *begin * 1.15);
    if (end - begin < std::max<int64_t>(2, std::ssize(sorted) / 10)) {
      ++begin;
      continue;
    }
    common.emplace_back(begin, end);
    covered += std::reduce(std::exchange(begin, end), end);
  }
  for (const std::span<const double> near : common) {
    // A burst of close rows covers next to none of the time.
    if (std::reduce(near.begin(), near.end()) >= covered / 50) return near[near.size() / 2];
  }
  return sorted[(sorted.size() - 1) / 2];
}

// The distances that are one step, give or take their jitter.
std::span<const double> UsualDistances(const std::vector<double>& sorted) {
  std::span<const double> near;
  double middle = CommonDistance(sorted);  // Jitter may make this estimate too low.
  for (int round = 0; round < 3; ++round, middle = near[near.size() / 2]) {
    near = {std::ranges::lower_bound(sorted, middle * 0.6),
            std::ranges::upper_bound(sorted, middle * 1.4)};
  }
  return near;
}

Frequency CalendarSpacing(std::span<const double> usual, double distance, bool exact) {
  const double months = std::round(distance / kMeanMonth);
  const bool fixed = usual.size() >= 4 && usual.front() == usual.back();
  if (months >= 1 && !fixed && std::abs(distance - months * kMeanMonth) < 2.5 * kDay) {
    return {Unit::kMonth, months};
  }
  for (const double unit : {kDay, kHour, 5 * kMinute, kMinute, 5.0, 1.0, 0.1, 0.01, 1e-3}) {
    const double round = std::round(distance / unit) * unit;
    if (!exact && std::abs(round - distance) <= distance / 25) return {.count = round};
  }
  return {.count = std::round(distance * 1e6) / 1e6};
}

bool SkipsWeekends(std::span<const Stamps> series) {
  bool weekend = false;
  int64_t skipped = 0;
  ForSampledStamps(series, [&](const Stamps& stamps, size_t i) {
    weekend |= IsWeekend(stamps[i].time);
    skipped += i > 0 && stamps[i].time - stamps[i - 1].time > 2.5 * kDay ? 1 : 0;
  });
  return !weekend && skipped >= 2;
}

double Phase(double time, double period) { return time - period * std::floor(time / period); }

// The phase that most times have, or else the circular mean of their phases.
double FitPhase(const Stamps& stamps, double period) {
  std::vector<double> phases;
  ForSampledStamps({&stamps, 1}, [&](const Stamps& own, size_t i) {
    phases.push_back(Phase(own[i].time, period));
  });
  const double median = Median(phases);
  if (2 * std::ranges::count(phases, median) > std::ssize(phases)) return median;
  std::complex<double> sum;
  for (const double phase : phases) sum += std::polar(1.0, 2 * std::numbers::pi * phase / period);
  const double mean = std::arg(sum) / (2 * std::numbers::pi) * period;
  // Times that drift all the way round, or jitter about a round time, get the round one.
  if (2 * std::abs(sum) < static_cast<double>(phases.size()) || std::abs(mean) < period / 10) {
    return 0;
  }
  return period >= 10 ? std::round(mean) : mean;
}

Timeline FitMonths(const Stamps& stamps, const Frequency& spacing) {
  std::vector<std::pair<double, double>> places;  // How far into its month each time is.
  size_t late = 0;
  size_t last = 0;
  for (const Stamp& stamp : stamps) {
    const absl::CivilDay day = kEpoch + static_cast<int64_t>(std::floor(stamp.time / kDay));
    places.emplace_back((day.day() - 1) * kDay + Phase(stamp.time, kDay), stamp.time);
    late += (day + 3).month() == day.month() ? 0 : 1;
    last += (day + 1).month() == day.month() ? 0 : 1;
  }
  const auto [earliest, latest] = std::ranges::minmax(places);
  const bool one_day = latest.first - earliest.first < kDay && last < stamps.size();
  return {spacing, Median(places).second, 2 * late > stamps.size() && !one_day};
}

// The distance that most of `distances` are close to, or 0 if there is none.
double EvenDistance(const std::vector<double>& distances) {
  if (distances.size() < 8) return 0;
  const double usual = Median(distances);
  const auto even = std::ranges::count_if(
      distances, [&](double distance) { return std::abs(distance - usual) < usual / 10; });
  return 10 * even > 7 * std::ssize(distances) ? usual : 0;
}

}  // namespace

void SortStamps(Stamps& stamps) {
  const auto key = [](const Stamp& stamp) { return std::pair(stamp.time, stamp.row); };
  if (!std::ranges::is_sorted(stamps, {}, key)) std::ranges::sort(stamps, {}, key);
}

std::optional<Frequency> InferSpacing(std::span<const Stamps> series, bool dated) {
  std::vector<double> distances;
  ForSampledStamps(series, [&](const Stamps& stamps, size_t i) {
    const double distance = i == 0 ? 0 : stamps[i].time - stamps[i - 1].time;
    const double kept = dated ? std::round(distance * 1e6) / 1e6 : distance;
    if (kept > 0) distances.push_back(kept);
  });
  if (distances.empty()) return std::nullopt;
  std::ranges::sort(distances);
  const std::span<const double> usual = UsualDistances(distances);
  const double median = usual[usual.size() / 2];
  // Rounded decimals, such as twelfths of a year, agree on a distance that is slightly out.
  const bool exact = 10 * std::ranges::count(usual, median) >= (dated ? 6 : 9) * std::ssize(usual);
  double distance =
      exact ? median : std::reduce(usual.begin(), usual.end()) / static_cast<double>(usual.size());
  if (dated) {
    const bool weeks = exact && std::fmod(median, kWeek) == 0 && usual.front() == usual.back() &&
                       10 * usual.size() > 9 * distances.size();
    if (median > 5 * kDay && median < 27 * kDay && !weeks) {
      std::vector<int> days = FindMonthDays(series);
      if (!days.empty())
        return Frequency{.unit = Unit::kPartOfMonth, .month_days = std::move(days)};
    }
    const Frequency spacing = CalendarSpacing(usual, distance, exact);
    const bool business = spacing == Frequency{.count = kDay} && SkipsWeekends(series);
    return business ? Frequency{Unit::kBusinessDay} : spacing;
  }
  // Rounding removes the noise of subtracting decimals, and the median that of whole numbers'
  // jitter.
  const double digit = std::pow(10, 8 - std::floor(std::log10(distance)));
  distance = median == std::floor(median) ? median : std::round(distance * digit) / digit;
  return Frequency{.count = distance};
}

Timeline FitTimeline(const Stamps& stamps, const Frequency& spacing, bool evenings) {
  if (spacing.unit == Unit::kMonth) return FitMonths(stamps, spacing);
  double phase = FitPhase(stamps, spacing.unit == Unit::kSecond ? spacing.count : kDay);
  if (spacing.unit == Unit::kBusinessDay && evenings) {
    const auto on_weekends = [&](double shift) {
      return std::ranges::count_if(stamps,
                                   [=](const Stamp& at) { return IsWeekend(at.time + shift); });
    };
    if (phase > kDay / 3 && on_weekends(kDay) < on_weekends(0)) phase -= kDay;
  }
  return {spacing, phase};
}

Timeline CalendarTimeline(const Frequency& spacing) {
  const bool weeks = spacing.unit == Unit::kSecond && std::fmod(spacing.count, kWeek) == 0;
  return {spacing, weeks ? 4 * kDay : 0};
}

std::optional<Overlap> FindOverlap(const Stamps& stamps) {
  const auto other_file = [](const Stamp& a, const Stamp& b) { return a.file != b.file; };
  if (std::ranges::adjacent_find(stamps, other_file) == stamps.end()) return std::nullopt;
  struct File {
    double last = kMissingNumber;
    std::vector<double> distances;
    double nearness = 0;
  };
  std::map<uint32_t, File> files;
  std::vector<double> merged;
  for (const Stamp& stamp : stamps) {
    if (&stamp != stamps.data()) merged.push_back(stamp.time - std::prev(&stamp)->time);
    File& file = files[stamp.file];
    if (stamp.time > file.last) file.distances.push_back(stamp.time - file.last);
    file.last = stamp.time;
  }
  // In an evenly spaced file, rows that would fall on one point count as simultaneous. But rows
  // must match exactly if they are scattered, or were dealt to the files in turn from one even
  // series.
  const double step = EvenDistance(merged);
  for (auto& [number, file] : files) {
    const double own = EvenDistance(file.distances);
    file.nearness = step > 0 && own > 1.5 * step ? 0 : 0.49 * own;
  }

  std::map<std::pair<uint32_t, uint32_t>, Overlap> overlaps;
  for (size_t i = 1; i < stamps.size(); ++i) {
    if (!other_file(stamps[i - 1], stamps[i])) continue;
    const auto [a, b] = std::minmax(stamps[i - 1].file, stamps[i].file);
    if (stamps[i].time - stamps[i - 1].time > std::min(files[a].nearness, files[b].nearness))
      continue;
    Overlap& overlap = overlaps.try_emplace({a, b}, Overlap{a, b, 0, stamps[i].time}).first->second;
    ++overlap.rows;
  }
  for (const auto& [pair, overlap] : overlaps) {
    const auto smaller = static_cast<int64_t>(
        1 + std::min(files[pair.first].distances.size(), files[pair.second].distances.size()));
    if (overlap.rows > std::max<int64_t>(2, smaller / 20) || overlap.rows >= smaller)
      return overlap;
  }
  return std::nullopt;
}

}  // namespace muster
