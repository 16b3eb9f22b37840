#include "engine/forecast/windows.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "hwy/contrib/sort/vqsort.h"

namespace muster {

namespace {

// Sums of the offsets from a nearby value, which keep their precision and are exactly 0 for a flat
// stretch.
struct Sums {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double least = HUGE_VAL;
  double most = -HUGE_VAL;

  Sums(std::span<const double> values, double about, double low, double high) {
    for (const double value : values) {
      if (std::isnan(value)) continue;
      const double offset = std::clamp(value, low, high) - about;
      count += 1;
      sum += offset;
      squares += offset * offset;
      least = std::min(least, offset);
      most = std::max(most, offset);
    }
  }

  double Mean() const { return sum / std::max(1.0, count); }
  double Deviation() const {
    return std::sqrt(std::max(0.0, squares / std::max(1.0, count) - Mean() * Mean()));
  }
};

// Recomputes `plain` with the few values that lie far from all the others clamped, so that one
// spike does not set the scale. The last value is never clamped, since the series may stay where it
// is.
Sums WithoutSpikes(const WindowSpec& spec, std::span<const double> values, double last,
                   const Sums& plain) {
  const int64_t spikes = std::min<int64_t>(spec.spikes, std::llround(plain.count) / 8);
  if (spikes == 0) return plain;
  const auto [median, usual] = SpreadWithout(spikes, values, (std::llround(plain.count) - 1) / 2);
  if (usual == 0 && spec.counts) return plain;  // Rare counts are all that there is to learn.
  const double reach = std::max(kSpikeReach * usual, std::abs(last - median));
  return {values, last, median - reach, median + reach};
}

// Fits a window's center and scale, which are those of `all` its values, to unusual histories.
void Adapt(const WindowSpec& spec, std::span<const double> values, const Sums& all,
           Window& window) {
  // The center follows the latest season, as far as that has clearly moved. A network falls back on
  // the center, and would otherwise revive a series that has ended.
  const auto latest = values.last(std::min<size_t>(values.size(), std::max(spec.season, 3)));
  const Sums own(latest, window.last, window.last + all.least, window.last + all.most);
  if (const double moved = own.Mean() - all.Mean(); own.count > 0 && moved != 0)
    window.center += moved / (1 + std::pow(2 * own.Deviation() / moved, 2));
  // A few values may agree by chance.
  if (all.count < std::min(8, spec.scale_length)) {
    const double likely = std::min(std::abs(window.center) / 10, spec.spread);
    window.scale = std::max(window.scale, likely / std::max(1.0, all.count - 1));
  }
}

// A quick test, which spares most windows the search for their median.
bool MayHaveSpikes(const Sums& sums) {
  return std::max(sums.most - sums.Mean(), sums.Mean() - sums.least) >
         kLeastSpikeDeviations * sums.Deviation();
}

}  // namespace

MedianSpread SpreadWithout(int64_t spikes, std::span<const double> values, int64_t middle) {
  thread_local std::vector<double> known;
  known.resize(values.size());
  known.erase(std::ranges::remove_copy_if(values, known.begin(),
                                          [](double value) { return std::isnan(value); })
                  .out,
              known.end());
  const auto ranked = [](int64_t rank) {
    hwy::VQSelect(known.data(), known.size(), rank, hwy::SortAscending());
    return known[rank];
  };
  const double median = ranked(middle);
  for (double& value : known) value = std::abs(value - median);
  return {median, ranked(std::ssize(known) - 1 - spikes)};
}

const SeriesEntry& Windows::SeriesOf(uint64_t id) const {
  return *std::ranges::upper_bound(points_->series, static_cast<int64_t>(id), {},
                                   [](const SeriesEntry& entry) { return entry.rows.end; });
}

Window Windows::At(const SeriesEntry& series, int64_t origin) const {
  int64_t latest = origin - 1;
  while (latest > series.rows.begin && std::isnan(points_->target[latest])) --latest;
  const int64_t first = std::max(series.rows.begin, origin - spec_.ScalingPoints());
  return Scaled(series, origin, points_->target[latest],
                std::span(points_->target).subspan(first, origin - first));
}

Window Windows::Scaled(const SeriesEntry& series, int64_t origin, double last,
                       std::span<const double> values) const {
  Sums sums(values, last, -HUGE_VAL, HUGE_VAL);
  const Feature& target = spec_.schema.target;
  Window window{.series = &series,
                .origin = origin,
                .last = last,
                .mean = target.fill,
                .center = target.center,
                .scale = target.scale,
                .nonnegative = spec_.nonnegative && last + std::min(0.0, sums.least) >= 0};
  if (spec_.scale_length == 0) return window;
  if (MayHaveSpikes(sums)) sums = WithoutSpikes(spec_, values, last, sums);
  window.mean = window.center = last + sums.Mean();
  window.scale = sums.Deviation();
  if (window.scale <= 1e-12 * std::abs(window.center)) {  // Flat.
    window.scale = window.center == 0 ? spec_.spread / 100 : std::abs(window.center) / 10;
  }
  if (spec_.adapts) Adapt(spec_, values, sums, window);
  window.scale = std::max({window.scale, spec_.least_scale, 1e-30});
  return window;
}

double Windows::SeasonalNaive(const Window& window, int ahead) const {
  const int64_t season = spec_.season;
  for (int back = 1; back <= WindowSpec::kSeasonsSearched; ++back) {
    const double value = Target(*window.series, window.origin + ahead % season - back * season);
    if (!std::isnan(value)) return value;
  }
  return window.last;
}

}  // namespace muster
