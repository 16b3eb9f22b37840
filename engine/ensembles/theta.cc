#include "engine/ensembles/theta.h"

#include <algorithm>
#include <cmath>

#include "core/data/moments.h"

namespace muster {
namespace {

// The mean of the known values of the season around `at`, or NaN at the series' ends.
double LevelAround(std::span<const double> sums, std::span<const double> counts, int64_t at,
                   int season) {
  // An even season has no middle point, so two stretches that are one apart are averaged.
  double sum = 0;
  double count = 0;
  for (const int64_t first : {at - season / 2, at - (season - 1) / 2}) {
    if (first < 0 || first + season >= std::ssize(sums)) return NAN;
    sum += sums[first + season] - sums[first];
    count += counts[first + season] - counts[first];
  }
  return sum / count;
}

// How far each place in the season lies above the level. What noise would explain is taken off.
std::vector<double> SeasonalOffsets(std::span<const double> values, int season) {
  std::vector<double> sums = {0};
  std::vector<double> counts = {0};
  for (const double value : values) {
    sums.push_back(sums.back() + (std::isnan(value) ? 0 : value));
    counts.push_back(counts.back() + (std::isnan(value) ? 0 : 1));
  }
  std::vector<Moments> places(season);
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    const double offset = values[at] - LevelAround(sums, counts, at, season);
    places[at % season].Add({&offset, 1});
  }
  std::vector<double> offsets;
  double signal = 0;
  double noise = 0;
  for (const Moments& place : places) {
    offsets.push_back(place.count < 2 ? 0 : place.mean);
    signal += offsets.back() * offsets.back();
    if (place.count >= 2)
      noise += std::pow(place.Deviation(), 2) / static_cast<double>(place.count - 1);
  }
  for (double& offset : offsets) offset *= signal > noise ? 1 - noise / signal : 0;
  return offsets;
}

// The slope of the least-squares line through the known values.
double SlopeOf(std::span<const double> values, double mean) {
  double count = 0;
  double places = 0;
  double squares = 0;
  double products = 0;
  for (double at = 0; const double value : values) {
    ++at;
    if (std::isnan(value)) continue;
    ++count;
    places += at;
    squares += at * at;
    products += at * (value - mean);
  }
  return products / (squares - places * places / count);
}

struct Smoothed {
  double error = 0;  // The sum of the sizes of its errors, one step ahead.
  double rate = 1;
  double level = NAN;
};

Smoothed Smooth(std::span<const double> values, double rate, double drift) {
  Smoothed smoothed{.rate = rate};
  for (double count = 0; const double value : values) {
    smoothed.level += drift;
    if (std::isnan(value)) continue;
    if (++count == 1) smoothed.level = value;
    smoothed.error += std::abs(value - smoothed.level);
    // The first values are averaged, so that the very first does not count for more.
    smoothed.level += std::max(rate, 1 / count) * (value - smoothed.level);
  }
  return smoothed;
}

}  // namespace

LocalForecast ThetaForecast(std::span<const double> history, int season, int horizon) {
  Moments all;
  all.Add(history);
  if (all.count < 4) return {};
  // Values that are all well above zero are taken to vary in proportion to their level.
  const bool in_logs = all.least > all.mean / 20 && all.least > 0;
  std::vector<double> values(history.begin(), history.end());
  for (double& value : values) value = in_logs ? std::log(value) : value;
  const std::vector<double> offsets = SeasonalOffsets(values, season);
  for (size_t at = 0; at < values.size(); ++at) values[at] -= offsets[at % season];
  Moments plain;
  plain.Add(values);
  const double drift = SlopeOf(values, plain.mean) / 2;
  Smoothed best{.error = HUGE_VAL};
  for (const double rate : {0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0})
    best = std::ranges::min(best, Smooth(values, rate, drift), {}, &Smoothed::error);

  LocalForecast forecast;
  const double error = best.error / static_cast<double>(all.count - 1);
  for (int ahead = 0; ahead < horizon; ++ahead) {
    const double value =
        best.level + drift * (ahead + 1) + offsets[(values.size() + ahead) % season];
    const double median = forecast.medians.emplace_back(in_logs ? std::exp(value) : value);
    forecast.errors.push_back((in_logs ? median : 1) * error *
                              std::sqrt(1 + ahead * best.rate * best.rate));
  }
  return forecast;
}

}  // namespace muster
