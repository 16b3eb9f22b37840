#include "engine/forecast/window_features.h"

#include <bit>
#include <numbers>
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

}  // namespace

Calendar::Calendar(const WindowSpec& spec)
    : spec_(spec), keys_(kCalendarsKept), values_(kCalendarsKept * 2 * spec.cycles.size()) {}

const float* Calendar::At(const SeriesEntry& series, int64_t row) {
  const Key point{series.timeline.anchor, series.timeline.month_end,
                  series.first + row - series.rows.begin};
  const size_t place =
      (Mix(std::bit_cast<uint64_t>(point.anchor)) + point.position) % kCalendarsKept;
  float* const calendar = values_.data() + place * 2 * spec_.cycles.size();
  if (std::exchange(keys_[place], point) == point) return calendar;
  const double time = series.TimeAt(row);
  for (size_t i = 0; i < spec_.cycles.size(); ++i) {
    const auto [sine, cosine] = SineAndCosine(time, spec_.cycles[i]);
    calendar[2 * i] = static_cast<float>(sine);
    calendar[2 * i + 1] = static_cast<float>(cosine);
  }
  return calendar;
}

float* Calendar::Write(const SeriesEntry& series, Range rows, int64_t stride, int64_t input_stride,
                       float* inputs) {
  if (!spec_.spacing.IsEven()) {
    const int64_t count = 2 * std::ssize(spec_.cycles);
    for (int64_t step = 0; step < rows.size(); ++step) {
      const float* own = At(series, rows.begin + step);
      for (int64_t i = 0; i < count; ++i) inputs[step * stride + i * input_stride] = own[i];
    }
    return inputs + count * input_stride;
  }
  // Evenly spaced steps each rotate by one angle, which costs far less than a sine and a cosine.
  for (const double period : spec_.cycles) {
    const auto [step_sine, step_cosine] = SineAndCosine(spec_.spacing.count, period);
    std::pair<double, double> at = SineAndCosine(series.TimeAt(rows.begin), period);
    for (int64_t step = 0; step < rows.size(); ++step) {
      inputs[step * stride] = static_cast<float>(at.first);
      inputs[step * stride + input_stride] = static_cast<float>(at.second);
      at = {at.first * step_cosine + at.second * step_sine,
            at.second * step_cosine - at.first * step_sine};
    }
    inputs += 2 * input_stride;
  }
  return inputs;
}

void WriteCategories(const WindowSpec& spec, const SeriesEntry& series, int32_t* slots) {
  int first_slot = 0;
  for (int s = 0; s < spec.statics(); ++s) {
    const Feature& feature = spec.schema.features[spec.covariates() + s];
    if (!feature.embedded) continue;
    const int slot = feature.SlotOf(series.statics[s]);
    *slots++ = slot < 0 ? -1 : first_slot + slot;
    first_slot += feature.slots();
  }
}

}  // namespace muster
