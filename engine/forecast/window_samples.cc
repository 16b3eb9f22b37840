#include "engine/forecast/window_samples.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <ranges>

#include "core/base/hash.h"

namespace muster {
namespace {

float Clamped(double value, float largest) {
  return static_cast<float>(std::clamp<double>(value, -largest, largest));
}

}  // namespace

WindowSamples::WindowSamples(const Windows& windows, WindowUse use)
    : windows_(windows),
      spec_(windows.spec()),
      use_(use),
      shape_(use == WindowUse::kTraining ? spec_.TrainingShape() : spec_.ForecastShape()),
      width_(spec_.Inputs()),
      embedded_columns_(spec_.schema.Shape().embedded_columns),
      scaled_(spec_.lags.back() + shape_.steps),
      calendar_(spec_) {}

float WindowSamples::Largest(float own) const {
  return spec_.scale_length > 0 ? own : kLargestFloat;
}

float* WindowSamples::CutLags(const Window& window, float* inputs) {
  const int64_t first = window.origin - shape_.lead;  // The first step's row.
  const int64_t longest = spec_.lags.back();
  const double factor = 1 / window.scale;
  const float largest = Largest(kLargestLag);
  int64_t done = 0;
  for (const int lag : spec_.lags | std::views::reverse) {
    for (done = std::max(done, longest - lag); done < longest - lag + shape_.steps; ++done) {
      const double value = windows_.Target(*window.series, first - longest + done);
      scaled_[done] =
          Clamped(((std::isnan(value) ? window.mean : value) - window.center) * factor, largest);
    }
  }
  const bool own_scale = spec_.scale_length > 0;
  const auto level = static_cast<float>(std::asinh(window.center * factor) / kLevelDivisor);
  const auto spread = static_cast<float>(std::log(window.scale / spec_.spread) / kLevelDivisor);
  for (int step = 0; step < shape_.steps; ++step) {
    float* place = inputs + step * width_;
    const float* now = scaled_.data() + longest + step;
    for (const int lag : spec_.lags) *place++ = now[-lag];
    place[0] = std::isnan(windows_.Target(*window.series, first + step - 1)) ? 1 : 0;
    if (!own_scale) continue;
    place[1] = level;
    place[2] = spread;
  }
  return inputs + spec_.lags.size() + (own_scale ? 3 : 1);
}

float* WindowSamples::CutFeatures(const Window& window, float* inputs) const {
  constexpr auto kGap = static_cast<float>(kMissingNumber);
  const SeriesEntry& series = *window.series;
  float* next = inputs;
  for (int f = 0; const Feature& feature : spec_.schema.features) {
    // Delayed by the horizon, a past covariate is from before the origin at every step.
    const int64_t first =
        window.origin - shape_.lead - (f < spec_.past_covariates ? spec_.horizon : 0);
    for (int step = shape_.steps - 1; step >= 0; --step) {
      float value = kGap;
      if (f >= spec_.covariates()) {
        value = series.statics[f - spec_.covariates()];
      } else if (const float* row = windows_.Covariates(series, first + step)) {
        value = row[f];
      }
      next = ExpandFeature(feature, value, inputs + step * width_);
    }
    inputs = next;
    ++f;
  }
  return inputs;
}

float WindowSamples::CutTargets(const Window& window, float* targets, float* observed) const {
  float count = 0;
  for (int step = 0; step < shape_.steps; ++step) {
    const double value = windows_.Target(*window.series, window.origin - shape_.lead + step);
    const bool masked = std::isnan(value) || (use_ == WindowUse::kHeldOut && step < shape_.lead);
    const double scaled = spec_.counts ? std::max(value, 0.0) / spec_.count_unit
                                       : (value - window.center) / window.scale;
    targets[step] =
        masked ? 0 : Clamped(scaled, spec_.counts ? kLargestFloat : Largest(kLargestTarget));
    observed[step] = masked ? 0 : 1;
    count += observed[step];
  }
  return count;
}

void WindowSamples::Prefetch(int64_t origin) const {
  const int64_t first = origin - shape_.lead;
  int64_t done = 0;
  for (const int lag : spec_.lags | std::views::reverse) {
    windows_.PrefetchTargets({std::max(done, first - lag), first - lag + shape_.steps});
    done = first - lag + shape_.steps;
  }
  windows_.PrefetchCovariates({first - spec_.horizon, first + shape_.steps});
}

absl::Status WindowSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  const int steps = shape_.steps;
  batch.ids.resize(indexes.size());
  batch.weights.resize(indexes.size());
  float* inputs = batch.Reserve<float>(kInputsArray, steps * static_cast<int>(width_)).data();
  float* targets = batch.Reserve<float>(kTargetArray, steps).data();
  float* observed = batch.Reserve<float>(kObservedArray, steps).data();
  const std::span frames = batch.Reserve<float>(kFrameArray, HeadFrame::kFloats);
  int32_t* slots = batch.Reserve<int32_t>(kCategoriesArray, embedded_columns_).data();
  int32_t* keys = batch.Reserve<int32_t>(kKeyArray, 1).data();
  for (int64_t row = 0; row < batch.rows(); ++row)
    batch.ids[row] = windows_.origins()[indexes[row]];
  for (int64_t row = 0; row < batch.rows(); ++row) {
    if (row + 1 < batch.rows()) Prefetch(static_cast<int64_t>(batch.ids[row + 1]));
    const Window window = windows_.At(batch.ids[row]);
    const int64_t first = window.origin - shape_.lead;
    float* const dates = CutLags(window, inputs + row * steps * width_);
    CutFeatures(window, calendar_.Write(*window.series, {first, first + steps}, width_, 1, dates));
    batch.weights[row] = CutTargets(window, targets + row * steps, observed + row * steps);
    WriteCategories(spec_, *window.series, slots + row * embedded_columns_);
    const std::array<float, HeadFrame::kFloats> frame = {
        static_cast<float>(std::max(window.mean / spec_.count_unit, 0.1)),
        static_cast<float>(spec_.count_unit / window.scale),
        static_cast<float>(-window.center / window.scale), Largest(kLargestLag)};
    std::ranges::copy(frame, frames.begin() + row * HeadFrame::kFloats);
    if (use_ == WindowUse::kTraining) continue;
    // The key avoids the id, so that a forecast does not depend on which other series came with it.
    // It also avoids the last bits of a mean, which depend on the order of its rows.
    keys[row] =
        static_cast<int32_t>(Draw(Mix(std::bit_cast<uint32_t>(static_cast<float>(window.last))),
                                  std::bit_cast<uint64_t>(window.series->TimeAt(window.origin))));
  }
  return absl::OkStatus();
}

}  // namespace muster
