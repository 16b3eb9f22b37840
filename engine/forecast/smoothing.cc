#include "engine/forecast/smoothing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/data/moments.h"
#include "engine/forecast/windows.h"

namespace muster {
namespace {

// Each pair of a level's rate and a season's is a *lane*. All lanes are smoothed side by side.
constexpr std::array kLevelRates = {0.02F, 0.15F, 0.5F, 1.0F};
constexpr std::array kSeasonRates = {0.0F, 0.15F, 0.35F, 0.6F};
constexpr size_t kLanes = kLevelRates.size() * kSeasonRates.size();
using Lanes = std::array<float, kLanes>;
// The shares of an error that may carry over to the next point.
constexpr std::array kCarries = {0.0F, 0.5F, 0.9F};

bool IsGap(double value) { return std::isnan(value); }

// Returns `history` with gaps for the few values that lie far from all the others. They are fewer
// than its cycles, so that a peak in each stays. So do two or more at its end, as a new level.
std::vector<double> WithoutSpikes(std::span<const double> history, const Moments& all, int cycle) {
  const int64_t spikes = std::clamp<int64_t>(all.count / cycle - 2, 1, all.count / 10);
  const MedianSpread usual = SpreadWithout(spikes, history, all.count / 2);
  const double reach = kSpikeReach * usual.spread;
  // Among values that are otherwise all the same, they may be all that there is to go by.
  const auto is_spike = [&](double value) {
    return reach > 0 && std::abs(value - usual.median) > reach;
  };
  std::vector<double> kept(history.begin(), history.end());
  const auto last_usual = std::ranges::find_if_not(kept.rbegin(), kept.rend(), is_spike);
  std::replace_if(last_usual - kept.rbegin() < 2 ? kept.rbegin() : last_usual, kept.rend(),
                  is_spike, NAN);
  return kept;
}

// A sum of the values that are not gaps.
struct KnownSum {
  float count = 0;
  float sum = 0;

  void Add(float value, float sign) {
    count += std::isnan(value) ? 0 : sign;
    sum += std::isnan(value) ? 0 : sign * value;
  }
};

// Returns each value less the mean of the `season` values around it.
std::vector<float> AboveLevel(std::span<const float> values, size_t season) {
  std::vector<float> above(values.size());
  KnownSum around;
  for (const float value : values.first(season)) around.Add(value, 1);
  for (size_t at = 0, first = 0; at < values.size(); ++at) {
    if (at > season / 2 && first + season < values.size()) {
      around.Add(values[first + season], 1);
      around.Add(values[first++], -1);
    }
    above[at] = values[at] - around.sum / around.count;
  }
  return above;
}

// Takes the season out of `values`, and returns how far each place in it lay above the level. What
// noise would explain is left.
std::vector<float> TakeSeason(std::span<float> values, size_t season) {
  std::vector<float> offsets(season);
  if (season == 1 || values.size() < 2 * season) return offsets;
  const std::vector<float> above = AboveLevel(values, season);
  std::vector<float> counts(season);
  std::vector<float> squares(season);
  for (size_t first = 0; first < values.size(); first += season) {
    const size_t places = std::min(season, values.size() - first);
#pragma omp simd
    for (size_t place = 0; place < places; ++place) {
      const float own = above[first + place];
      const float known = std::isnan(own) ? 0 : own;
      counts[place] += std::isnan(own) ? 0.0F : 1.0F;
      offsets[place] += known;
      squares[place] += known * known;
    }
  }
  float signal = 0;
  float noise = 0;
  for (size_t place = 0; place < season; ++place) {
    const float count = counts[place];
    const float mean = offsets[place] = count < 2 ? 0 : offsets[place] / count;
    signal += mean * mean;
    noise += count < 2 ? 0 : (squares[place] / count - mean * mean) / (count - 1);
  }
  noise *= 1.5F;  // Successive seasons are not independent, so their spread understates it.
  for (float& offset : offsets) offset *= signal > noise ? 1 - noise / signal : 0;
  for (size_t first = 0; first < values.size(); first += season) {
    const size_t places = std::min(season, values.size() - first);
    for (size_t place = 0; place < places; ++place) values[first + place] -= offsets[place];
  }
  return offsets;
}

// Takes the slope of the least-squares line out of `values`, and returns it.
float TakeSlope(std::span<float> values) {
  const auto size = static_cast<int>(values.size());
  double count = 0;
  double sum = 0;
  double places = 0;
  double squares = 0;
  double products = 0;
  for (int at = 0; at < size; ++at) {
    if (std::isnan(values[at])) continue;
    const double place = at;
    ++count;
    sum += values[at];
    places += place;
    squares += place * place;
    products += place * values[at];
  }
  const auto slope =
      static_cast<float>((products - places * sum / count) / (squares - places * places / count));
  for (int at = 0; at < size; ++at) values[at] -= slope * static_cast<float>(at);
  return slope;
}

// What the lanes have learned at the end of the values.
struct Smoothed {
  Lanes levels{};
  Lanes last_errors{};
  std::array<Lanes, kCarries.size()> costs{};  // The sizes of the errors, the latest counting most.
  float evidence = 0;                          // How many errors that is.
};

// Smooths values that have no fixed seasons left, as if they rose by `rise` a point. `seasons` gets
// how each place in the season has changed.
Smoothed Smooth(std::span<const float> values, float rise, std::span<Lanes> seasons) {
  constexpr float kMemory = 0.98F;
  Lanes level_rates{};
  Lanes season_rates{};
  for (size_t lane = 0; lane < kLanes; ++lane) {
    level_rates[lane] = kLevelRates[lane / kSeasonRates.size()];
    season_rates[lane] = seasons.size() == 1 ? 0 : kSeasonRates[lane % kSeasonRates.size()];
  }
  // Values before these would be forgotten by the end.
  const size_t wanted = std::max<size_t>(200, 6 * seasons.size());
  size_t at = values.size();
  for (size_t known = 0; at > 0 && known < wanted;) known += std::isnan(values[--at]) ? 0 : 1;
  Smoothed own;
  own.levels.fill(values[at] + rise * static_cast<float>(at));
  for (float count = 1; ++at < values.size();) {
    if (std::isnan(values[at])) {
      own.last_errors.fill(0);
      continue;
    }
    const float value = values[at] + rise * static_cast<float>(at);
    // The first values are averaged, so that the very first does not count for more.
    const float least_rate = 1 / ++count;
    Lanes& offsets = seasons[at % seasons.size()];
    Lanes errors;
#pragma omp simd
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const float error = errors[lane] = value - own.levels[lane] - offsets[lane];
      const float rate = level_rates[lane] > least_rate ? level_rates[lane] : least_rate;
      own.levels[lane] += rate * error;
      offsets[lane] += season_rates[lane] * (1 - rate) * error;
    }
    for (size_t c = 0; c < kCarries.size(); ++c) {
#pragma omp simd
      for (size_t lane = 0; lane < kLanes; ++lane) {
        own.costs[c][lane] = kMemory * own.costs[c][lane] +
                             std::abs(errors[lane] - kCarries[c] * own.last_errors[lane]);
      }
    }
    own.last_errors = errors;
    own.evidence = kMemory * own.evidence + 1;
  }
  return own;
}

// The mean of the lanes and carries, each weighted by how nearly it matches the lowest cost.
struct Consensus {
  explicit Consensus(const Smoothed& smoothed) {
    constexpr float kTiny = 1e-9F;
    float lowest = HUGE_VALF;
    for (const Lanes& costs : smoothed.costs) lowest = std::min(lowest, std::ranges::min(costs));
    for (size_t c = 0; c < kCarries.size(); ++c) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        // It is the sixteenth power, so a cost that is 5% higher halves it.
        double weight = (lowest + kTiny) / (smoothed.costs[c][lane] + kTiny);
        for (int squaring = 0; squaring < 4; ++squaring) weight *= weight;
        total += weight;
        weights[lane] += weight;
        carried[c] += weight * smoothed.last_errors[lane];
        error += weight * smoothed.costs[c][lane] / smoothed.evidence;
        rate += weight * kLevelRates[lane / kSeasonRates.size()];
        carry += weight * kCarries[c];
      }
    }
    for (double* sum : {&error, &rate, &carry}) *sum /= total;
  }

  double MeanOf(const Lanes& values) const {
    return std::inner_product(values.begin(), values.end(), weights.begin(), 0.0) / total;
  }

  double total = 0;
  std::array<double, kLanes> weights{};
  std::array<double, kCarries.size()> carried{};  // Weighted sums of the last errors.
  double error = 0;                               // One step ahead.
  double rate = 0;
  double carry = 0;
};

}  // namespace

LocalForecast SmoothedForecast(const WindowSpec& spec, std::span<const double> history) {
  history = history.last(std::min<size_t>(history.size(), spec.SmoothedPoints()));
  Moments all;
  all.Add(history);
  if (all.count < 4) return {};
  std::vector<double> cleaned;
  // This quick test spares most windows the search for their median.
  if (all.count >= 12 &&
      std::max(all.most - all.mean, all.mean - all.least) > 3.2 * all.Deviation()) {
    history = cleaned = WithoutSpikes(history, all, std::max(spec.season, spec.long_season));
    (all = {}).Add(history);
  }
  history = {std::ranges::find_if_not(history, IsGap), history.end()};
  // Values that are all well above zero are taken to vary in proportion to their level.
  // Tiny changes would be lost in a float's logarithm, and do not need one.
  const bool in_logs =
      all.least > all.mean / 20 && all.least > 0 && all.Deviation() > all.mean / 500;
  const double unit = in_logs ? all.mean : std::max(all.Deviation(), 1e-300);
  std::vector<float> values(history.size());
  std::ranges::transform(history, values.begin(), [&](double value) {
    return in_logs ? std::log(static_cast<float>(value / unit))
                   : static_cast<float>((value - all.mean) / unit);
  });
  // A trend would pass for a season at the ends, and a season for a trend.
  float slope = TakeSlope(values);
  const std::vector<float> season = TakeSeason(values, spec.season);
  const std::vector<float> long_season = TakeSeason(values, std::max(1, spec.long_season));
  slope += TakeSlope(values);
  const float drift = slope / 2;
  std::vector<Lanes> changes(spec.season);
  const Smoothed smoothed = Smooth(values, slope - drift, changes);
  Consensus mean(smoothed);

  LocalForecast forecast;
  const size_t last = values.size() - 1;
  // Through a gap at the end, the level drifts for no more points than gave the trend.
  const int64_t gap =
      std::ranges::find_if_not(values.rbegin(), values.rend(), IsGap) - values.rbegin();
  const int64_t drifted = std::ssize(values) - 1 - std::max<int64_t>(0, gap - all.count);
  const double level = mean.MeanOf(smoothed.levels) + drift * static_cast<double>(drifted);
  const double lasting = mean.rate / (1 - mean.carry * (1 - mean.rate));  // Of a surprise.
  double fading = 1;
  double variance = 0;
  for (int ahead = 1; ahead <= spec.horizon; ++ahead) {
    const size_t place = (last + ahead) % spec.season;
    double value = level + season[place] + mean.MeanOf(changes[place]) +
                   long_season[(last + ahead) % long_season.size()];
    for (size_t c = 0; c < kCarries.size(); ++c)
      value += (mean.carried[c] *= kCarries[c]) / mean.total;
    // Growth goes on in a straight line, since one that compounds would soon be far off.
    const double trend = double{drift} * ahead;
    const double median = in_logs
                              ? unit * std::exp(value) * (trend > 0 ? 1 + trend : std::exp(trend))
                              : all.mean + unit * (value + trend);
    variance += std::pow(std::lerp(lasting, 1.0, fading), 2);
    fading *= mean.carry;
    forecast.medians.push_back(median);
    forecast.errors.push_back((in_logs ? median : unit) * mean.error * std::sqrt(variance));
  }
  return forecast;
}

}  // namespace muster
