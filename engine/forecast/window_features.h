#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "core/series/window_spec.h"

// The inputs that any forecaster takes from the calendar and from covariates.
namespace muster {

// Gives a sine and a cosine for each of a spec's cycles. It borrows the spec, and one thread at a
// time may call it.
class Calendar {
 public:
  explicit Calendar(const WindowSpec& spec);

  // Writes the inputs of each of `rows`. Those of one row are `input_stride` apart, and the rows
  // `stride`. Returns the place of the first row's next input.
  float* Write(const SeriesEntry& series, Range rows, int64_t stride, int64_t input_stride,
               float* inputs);

 private:
  // Identifies the point whose inputs an entry of `values_` holds.
  struct Key {
    double anchor = NAN;
    bool month_end = false;
    int64_t position = 0;

    bool operator==(const Key&) const = default;
  };

  // Dates and sines cost more than a small model's step, so recent results are cached.
  const float* At(const SeriesEntry& series, int64_t row);

  const WindowSpec& spec_;
  std::vector<Key> keys_;
  std::vector<float> values_;
};

// Writes the inputs of one encoded value, and returns the next place.
inline float* ExpandFeature(const Feature& feature, float value, float* inputs) {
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

// Writes the slots of a series' embedded categories.
void WriteCategories(const WindowSpec& spec, const SeriesEntry& series, int32_t* slots);

}  // namespace muster
