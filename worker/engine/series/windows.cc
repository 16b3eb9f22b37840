#include "worker/engine/series/windows.h"

#include <algorithm>
#include <cmath>

namespace muster {

Window Windows::At(uint64_t id) const {
  const auto origin = static_cast<int64_t>(id);
  const SeriesEntry& series = *std::ranges::upper_bound(
      points_.series, origin, {}, [](const SeriesEntry& entry) { return entry.rows.end; });
  int64_t latest = origin - 1;
  while (latest > series.rows.begin && std::isnan(points_.target[latest])) --latest;
  const double last = points_.target[latest];

  // Sums about a nearby value keep their precision, and are exactly 0 for a flat stretch.
  const int64_t length = spec_.scale_length > 0 ? spec_.scale_length : spec_.context;
  double count = 0;
  double sum = 0;
  double squares = 0;
  double least = last;
  const double* values = points_.target.data();
  for (int64_t row = std::max(series.rows.begin, origin - length); row < origin; ++row) {
    if (std::isnan(values[row])) continue;
    const double offset = values[row] - last;
    count += 1;
    sum += offset;
    squares += offset * offset;
    least = std::min(least, values[row]);
  }
  const double offset = sum / std::max(1.0, count);
  const Feature& target = spec_.schema.target;
  Window window{.series = &series,
                .origin = origin,
                .last = last,
                .mean = target.fill,
                .center = target.center,
                .scale = target.scale,
                .nonnegative = spec_.nonnegative && least >= 0};
  if (spec_.scale_length == 0) return window;
  window.mean = window.center = last + offset;
  window.scale = std::sqrt(std::max(0.0, squares / std::max(1.0, count) - offset * offset));
  if (window.scale <= 1e-12 * std::abs(window.center)) {  // Flat.
    window.scale = window.center == 0 ? spec_.spread / 100 : std::abs(window.center) / 10;
  }
  window.scale = std::max(window.scale, 1e-30);
  return window;
}

RecurrentModel ModelFor(const WindowSpec& spec) {
  const InputShape shape = spec.schema.Shape();
  return {.inputs = spec.Inputs(),
          .embedded_columns = shape.embedded_columns,
          .embedded_slots = shape.embedded_slots,
          .training_steps = spec.training_steps,
          .lags = spec.lags,
          .horizon = spec.horizon};
}

}  // namespace muster
