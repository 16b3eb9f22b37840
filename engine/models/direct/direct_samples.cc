#include "engine/models/direct/direct_samples.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/base/hash.h"
#include "engine/forecast/smoothing.h"
#include "engine/models/direct/direct_config.h"

namespace muster {
namespace {

// The input that tells the size of a scaled error.
float ErrorInput(double error) { return static_cast<float>(std::log(error + 0.01) + 1) / 2; }

// The mean of those of `size` values that are not gaps, or 0.
struct KnownMean {
  float value = 0;
  float count = 0;

  template <typename ValueAt>
  KnownMean(size_t size, const ValueAt& at) {
    float sum = 0;
    float known = 0;
#pragma omp simd reduction(+ : sum, known)
    for (size_t i = 0; i < size; ++i) {
      const float own = at(i);
      sum += std::isnan(own) ? 0 : own;
      known += std::isnan(own) ? 0 : 1;
    }
    value = sum / std::max(1.0F, known);
    count = known;
  }
};

// How some points differ from earlier ones: by their mean, and by the mean size of the rest.
struct Change {
  KnownMean shift;
  KnownMean error;

  Change(std::span<const float> now, std::span<const float> before)
      : shift(now.size(), [&](size_t i) { return now[i] - before[i]; }),
        error(now.size(), [&](size_t i) { return std::abs(now[i] - before[i] - shift.value); }) {}

  float LogError() const { return error.count < 2 ? 0 : ErrorInput(error.value); }
};

}  // namespace

DirectSamples::DirectSamples(const Windows& windows, WindowUse use)
    : windows_(windows),
      spec_(windows.spec()),
      augments_(use == WindowUse::kTraining && spec_.reverse + spec_.mirror + spec_.shocks > 0),
      layout_(spec_),
      calendar_(spec_),
      history_(std::max(layout_.reach, spec_.smoothed ? spec_.SmoothedPoints() : 0)),
      points_(history_ + spec_.horizon),
      scaled_(layout_.reach + spec_.horizon) {}

void DirectSamples::ReadPoints(const SeriesEntry& series, int64_t origin, bool reversed) {
  const Range rows = series.rows;
  const Range known = {std::max(rows.begin, origin - history_),
                       std::min(rows.end, origin + spec_.horizon)};
  const double* const target = windows_.points().target.data();
  auto next = std::fill_n(points_.begin(), known.begin - (origin - history_), NAN);
  const int64_t turn = rows.begin + rows.end;
  next = reversed ? std::reverse_copy(target + turn - known.end, target + turn - known.begin, next)
                  : std::copy(target + known.begin, target + known.end, next);
  std::fill(next, points_.end(), NAN);
}

void DirectSamples::Shock(uint64_t key) {
  const auto between = [key](double low, double high, uint64_t which) {
    return low * std::pow(high / low, UnitInterval(Draw(key, which)));
  };
  const auto some_back = [&](int least) {
    return points_.begin() + history_ -
           std::lround(between(std::min(least, spec_.context), spec_.context, 1));
  };
  const auto multiply = [](auto begin, auto end, double factor) {
    std::for_each(begin, end, [factor](double& value) { value *= factor; });
  };
  switch (Draw(key, 0) % 4) {
    case 0:  // A spike.
      *some_back(1) *= between(3, 3000, 2);
      break;
    case 1:  // A new level.
      multiply(points_.begin(), some_back(2), between(0.1, 10, 2));
      break;
    case 2:  // A launch.
      multiply(points_.begin(), some_back(2), 0);
      break;
    default:  // An end.
      multiply(some_back(4), points_.end(), 0);
  }
}

Window DirectSamples::Read(uint64_t id) {
  const auto draws = [&](double share, uint64_t which) {
    return augments_ && UnitInterval(Draw(Draw(Mix(id), pass_), which)) < share;
  };
  const SeriesEntry& series = windows_.SeriesOf(id);
  const auto origin = static_cast<int64_t>(id);
  bool reversed = draws(spec_.reverse, 0);
  ReadPoints(series, origin, reversed);
  const std::span<const double> before = std::span(points_).first(history_);
  // Reversed, a window may have nothing to start from, or to learn from.
  if (reversed && std::isnan(before.back() + points_[history_])) {
    reversed = false;
    ReadPoints(series, origin, reversed);
  }
  const bool shocked = draws(spec_.shocks, 2) && !std::isnan(before.back());
  if (shocked) Shock(Draw(Draw(Mix(id), pass_), 3));
  Window window = reversed || shocked ? windows_.Scaled(series, origin, before.back(),
                                                        before.last(spec_.ScalingPoints()))
                                      : windows_.At(series, origin);
  if (draws(spec_.mirror, 1)) window.scale = -window.scale;
  const double factor = 1 / window.scale;
  std::ranges::transform(std::span(points_).last(scaled_.size()), scaled_.begin(),
                         [&](double value) { return Squashed((value - window.center) * factor); });
  return window;
}

void DirectSamples::CutContext(const Window& window, Cursor& to) const {
  const int recent = layout_.recent;
  const std::span<const float> context = Past(spec_.context, spec_.context);
  to.inputs = std::ranges::transform(context, to.inputs, [](float value) {
                return std::isnan(value) ? 0 : value;
              }).out;
  const float known = KnownMean(context.size(), [&](size_t i) { return context[i]; }).count;
  *to.inputs++ = 1 - known / static_cast<float>(spec_.context);
  *to.inputs++ = std::isnan(context.back()) ? 1 : 0;
  *to.inputs++ = Squashed((window.last - window.center) / window.scale);
  *to.inputs++ = static_cast<float>(std::asinh(window.center / std::abs(window.scale)) / 2);
  *to.inputs++ =
      static_cast<float>(std::log(std::abs(window.scale) / spec_.spread) / kLevelDivisor);
  *to.inputs++ = Change(Past(recent, recent), Past(recent + 1, recent)).LogError();
}

// A lag's *profile* is the stretch of points that lay as far before the forecast, less its level.
void DirectSamples::CutSeasons(Cursor& to) {
  const int recent = layout_.recent;
  const int horizon = spec_.horizon;
  for (float* profile = to.steps; const int lag : spec_.seasonal_lags) {
    const std::span<const float> since = Past(lag, lag);
    const float level = KnownMean(std::min(lag, recent), [&](size_t i) { return since[i]; }).value;
    const Change change(Past(recent, recent), Past(recent + lag, recent));
    *to.inputs++ = level;
    *to.inputs++ = change.shift.value;
    *to.inputs++ = change.LogError();
    *to.inputs++ = 1 - change.shift.count / static_cast<float>(recent);
    for (int ahead = 0; ahead < horizon; ahead += lag) {
      profile = std::transform(since.begin(), since.begin() + std::min(lag, horizon - ahead),
                               profile, [level](float value) { return value - level; });
    }
  }
  CompleteProfiles(to.steps);
  to.steps += int64_t{layout_.profiles - (spec_.smoothed ? 1 : 0)} * horizon;
}

void DirectSamples::CutSmoothed(const Window& window, Cursor& to) const {
  const LocalForecast own = SmoothedForecast(spec_, std::span(points_).first(history_));
  const bool known = !own.medians.empty();
  for (int ahead = 0; ahead < spec_.horizon; ++ahead)
    *to.steps++ =
        Squashed(((known ? own.medians[ahead] : window.last) - window.center) / window.scale);
  for (const int ahead : {0, spec_.horizon - 1})
    *to.inputs++ = known ? ErrorInput(own.errors[ahead] / std::abs(window.scale)) : 0;
}

void DirectSamples::CompleteProfiles(float* profiles) {
  const size_t lags = spec_.seasonal_lags.size();
  const size_t steps = spec_.horizon;
  const std::span<float> all(profiles, lags * steps);
  const bool has_gaps = std::isnan(std::reduce(all.begin(), all.end()));
  for (size_t ahead = 0; has_gaps && ahead < steps; ++ahead) {
    const float usual = KnownMean(lags, [&](size_t lag) { return all[lag * steps + ahead]; }).value;
    for (size_t at = ahead; at < all.size(); at += steps)
      all[at] = std::isnan(all[at]) ? usual : all[at];
  }
  if (lags < DirectLayout::kLagsForMedian) return;
  // An insertion sort of the lower half, for all steps at once. The first row is being inserted.
  const size_t kept = lags / 2 + 1;
  rows_.assign((1 + kept) * steps, HUGE_VALF);
  float* const inserted = rows_.data();
  for (size_t lag = 0; lag < lags; ++lag) {
    std::copy_n(&all[lag * steps], steps, inserted);
    for (size_t rank = 1; rank <= std::min(kept, lag + 1); ++rank) {
      float* const sorted = inserted + rank * steps;
#pragma omp simd
      for (size_t ahead = 0; ahead < steps; ++ahead) {
        const float one = sorted[ahead];
        const float other = inserted[ahead];
        sorted[ahead] = one < other ? one : other;
        inserted[ahead] = one > other ? one : other;
      }
    }
  }
  for (size_t ahead = 0; ahead < steps; ++ahead) {
    profiles[all.size() + ahead] =
        (rows_[kept * steps + ahead] + rows_[(lags + 1) / 2 * steps + ahead]) / 2;
  }
}

void DirectSamples::AddCovariate(const Window& window, int covariate, Range offsets, float share,
                                 int64_t stride, int64_t input_stride, float* sums) const {
  const Feature& feature = spec_.schema.features[covariate];
  const bool categorical = feature.categorical();
  const Range rows = window.series->rows;
  const float* const values = windows_.points().covariates.data() + covariate;
  const int64_t columns = spec_.covariates();
  for (int64_t row = window.origin + offsets.begin; row < window.origin + offsets.end;
       ++row, sums += stride) {
    const float value = row >= rows.begin && row < rows.end ? values[row * columns] : NAN;
    if (categorical) {
      if (const int slot = feature.SlotOf(value); slot >= 0) sums[slot * input_stride] += share;
    } else if (std::isnan(value)) {
      sums[0] += share * feature.Scaled(feature.fill);
      if (feature.flag_missing) sums[input_stride] += share;
    } else {
      sums[0] += share * value;
    }
  }
}

void DirectSamples::CutCovariate(const Window& window, int covariate, Cursor& to) const {
  const int64_t width = layout_.widths[covariate];
  for (const Range bin : layout_.bins) {
    AddCovariate(window, covariate, bin, 1 / static_cast<float>(bin.size()), 0, 1, to.inputs);
    to.inputs += width;
  }
  const int horizon = spec_.horizon;
  // Gives each step the mean of the values at `lags`. With `known`, they repeat before the origin.
  const auto add_view = [&](std::span<const int> lags, bool known) {
    for (const int lag : lags) {
      const int run = known ? lag : horizon;
      for (int ahead = 0; ahead < horizon; ahead += run) {
        AddCovariate(window, covariate, {-lag, std::min(run, horizon - ahead) - lag},
                     1 / static_cast<float>(lags.size()), 1, horizon, to.steps + ahead);
      }
    }
    to.steps += width * horizon;
  };
  if (covariate < spec_.past_covariates) {
    add_view({&horizon, 1}, /*known=*/true);
    return;
  }
  const std::span<const int> seasonal = spec_.seasonal_lags;
  const int lately = std::clamp(layout_.recent / 12, 1, 4);
  add_view(std::array{0}, /*known=*/false);
  add_view(std::array{lately, std::min(2 * lately, spec_.context)}, /*known=*/false);
  add_view(seasonal.first(std::min<size_t>(1, seasonal.size())), /*known=*/true);
  add_view(seasonal, /*known=*/true);
}

float DirectSamples::CutTargets(float* targets, float* observed) const {
  float count = 0;
  for (const float value : std::span(scaled_).last(spec_.horizon)) {
    *targets++ = std::isnan(value) ? 0 : value;
    count += * observed++ = std::isnan(value) ? 0 : 1;
  }
  return count;
}

absl::Status DirectSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  const int horizon = spec_.horizon;
  const int columns = spec_.schema.Shape().embedded_columns;
  batch.ids.resize(indexes.size());
  batch.weights.resize(indexes.size());
  const std::span inputs = batch.Reserve<float>(kInputsArray, layout_.inputs);
  const std::span steps = batch.Reserve<float>(kStepsArray, horizon * layout_.step_inputs);
  float* targets = batch.Reserve<float>(kTargetArray, horizon).data();
  float* observed = batch.Reserve<float>(kObservedArray, horizon).data();
  int32_t* slots = batch.Reserve<int32_t>(kCategoriesArray, columns).data();
  if (spec_.covariates() > 0) {  // Their inputs are sums.
    std::ranges::fill(inputs, 0);
    std::ranges::fill(steps, 0);
  }
  for (int64_t row = 0; row < batch.rows(); ++row) {
    batch.ids[row] = windows_.origins()[indexes[row]];
    const Window window = Read(batch.ids[row]);
    const SeriesEntry& series = *window.series;
    Cursor to{inputs.data() + row * layout_.inputs,
              steps.data() + row * horizon * layout_.step_inputs};
    CutContext(window, to);
    CutSeasons(to);
    if (spec_.smoothed) CutSmoothed(window, to);
    const float* date = to.steps;
    to.steps =
        calendar_.Write(series, {window.origin, window.origin + horizon}, 1, horizon, to.steps);
    for (; date < to.steps; date += horizon) *to.inputs++ = *date;
    for (int c = 0; c < spec_.covariates(); ++c) CutCovariate(window, c, to);
    for (int f = spec_.covariates(); const float value : series.statics)
      to.inputs = ExpandFeature(spec_.schema.features[f++], value, to.inputs);
    WriteCategories(spec_, series, slots + row * columns);
    batch.weights[row] = CutTargets(targets + row * horizon, observed + row * horizon);
  }
  return absl::OkStatus();
}

}  // namespace muster
