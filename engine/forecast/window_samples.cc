#include "engine/forecast/window_samples.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/base/hash.h"

namespace muster {
namespace {

constexpr size_t kCalendarsKept = 4096;

// The sine and cosine of a time's place in a cycle.
std::pair<double, double> SineAndCosine(double seconds, double period) {
  const double angle = 2 * std::numbers::pi * std::fmod(seconds, period) / period;
  return {std::sin(angle), std::cos(angle)};
}

float Clamped(double value, float largest) {
  return static_cast<float>(std::clamp<double>(value, -largest, largest));
}

// Writes the inputs of one encoded value, and returns the next place.
float* Expand(const Feature& feature, float value, float* inputs) {
  const bool missing = std::isnan(value);
  if (feature.embedded) return inputs;
  if (feature.categorical()) {
    std::fill_n(inputs, feature.slots(), 0);
    const int slot = feature.SlotOf(value);
    if (slot >= 0) inputs[slot] = 1;
    return inputs + feature.slots();
  }
  *inputs++ = missing ? feature.Scaled(feature.fill) : value;
  if (feature.flag_missing) *inputs++ = missing ? 1 : 0;
  return inputs;
}

}  // namespace

WindowSamples::WindowSamples(const Windows& windows, Use use)
    : windows_(windows),
      spec_(windows.spec()),
      use_(use),
      shape_(use == Use::kTraining ? spec_.TrainingShape() : spec_.ForecastShape()),
      width_(spec_.Inputs()),
      embedded_columns_(spec_.schema.Shape().embedded_columns),
      scaled_(spec_.lags.back() + shape_.steps),
      dated_(kCalendarsKept),
      calendars_(kCalendarsKept * 2 * spec_.cycles.size()) {}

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

const float* WindowSamples::CalendarAt(const SeriesEntry& series, int64_t row) {
  const CalendarKey point{series.timeline.anchor, series.timeline.month_end,
                          series.first + row - series.rows.begin};
  const size_t place =
      (Mix(std::bit_cast<uint64_t>(point.anchor)) + point.position) % kCalendarsKept;
  float* const calendar = calendars_.data() + place * 2 * spec_.cycles.size();
  if (std::exchange(dated_[place], point) == point) return calendar;
  const double time = series.TimeAt(row);
  for (size_t i = 0; i < spec_.cycles.size(); ++i) {
    const auto [sine, cosine] = SineAndCosine(time, spec_.cycles[i]);
    calendar[2 * i] = static_cast<float>(sine);
    calendar[2 * i + 1] = static_cast<float>(cosine);
  }
  return calendar;
}

float* WindowSamples::CutCalendar(const Window& window, float* inputs) {
  const int64_t first = window.origin - shape_.lead;
  if (!spec_.spacing.IsEven()) {
    const size_t count = 2 * spec_.cycles.size();
    for (int step = 0; step < shape_.steps; ++step) {
      std::copy_n(CalendarAt(*window.series, first + step), count, inputs + step * width_);
    }
    return inputs + count;
  }
  // Evenly spaced steps each rotate by one angle, which costs far less than a sine and a cosine.
  for (const double period : spec_.cycles) {
    const auto [step_sine, step_cosine] = SineAndCosine(spec_.spacing.count, period);
    std::pair<double, double> at = SineAndCosine(window.series->TimeAt(first), period);
    for (int step = 0; step < shape_.steps; ++step) {
      inputs[step * width_] = static_cast<float>(at.first);
      inputs[step * width_ + 1] = static_cast<float>(at.second);
      at = {at.first * step_cosine + at.second * step_sine,
            at.second * step_cosine - at.first * step_sine};
    }
    inputs += 2;
  }
  return inputs;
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
      next = Expand(feature, value, inputs + step * width_);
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
    const bool masked = std::isnan(value) || (use_ == Use::kHeldOut && step < shape_.lead);
    const double scaled = spec_.counts ? std::max(value, 0.0) / spec_.count_unit
                                       : (value - window.center) / window.scale;
    targets[step] =
        masked ? 0 : Clamped(scaled, spec_.counts ? kLargestFloat : Largest(kLargestTarget));
    observed[step] = masked ? 0 : 1;
    count += observed[step];
  }
  return count;
}

void WindowSamples::CutCategories(const Window& window, int32_t* slots) const {
  int first_slot = 0;
  for (int s = 0; s < spec_.statics(); ++s) {
    const Feature& feature = spec_.schema.features[spec_.covariates() + s];
    if (!feature.embedded) continue;
    const int slot = feature.SlotOf(window.series->statics[s]);
    *slots++ = slot < 0 ? -1 : first_slot + slot;
    first_slot += feature.slots();
  }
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
    const Window window = windows_.At(batch.ids[row]);
    CutFeatures(window, CutCalendar(window, CutLags(window, inputs + row * steps * width_)));
    batch.weights[row] = CutTargets(window, targets + row * steps, observed + row * steps);
    CutCategories(window, slots + row * embedded_columns_);
    const std::array<float, HeadFrame::kFloats> frame = {
        static_cast<float>(std::max(window.mean / spec_.count_unit, 0.1)),
        static_cast<float>(spec_.count_unit / window.scale),
        static_cast<float>(-window.center / window.scale), Largest(kLargestLag)};
    std::ranges::copy(frame, frames.begin() + row * HeadFrame::kFloats);
    if (use_ == Use::kTraining) continue;
    // The key avoids the id, so that a forecast does not depend on which other series came with it.
    // It also avoids the last bits of a mean, which depend on the order of its rows.
    keys[row] =
        static_cast<int32_t>(Draw(Mix(std::bit_cast<uint32_t>(static_cast<float>(window.last))),
                                  std::bit_cast<uint64_t>(window.series->TimeAt(window.origin))));
  }
  return absl::OkStatus();
}

}  // namespace muster
