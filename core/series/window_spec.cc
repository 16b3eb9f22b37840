#include "core/series/window_spec.h"

#include <algorithm>

namespace muster {

int WindowSpec::Inputs() const {
  const InputShape shape = schema.Shape();
  const size_t own = lags.size() + 1 + (scale_length > 0 ? 2 : 0) + 2 * cycles.size();
  return static_cast<int>(own) + shape.numbers + shape.one_hot_slots;
}

int WindowSpec::Lookback() const {
  return std::max({context + std::max(LongestLag(), horizon), scale_length,
                   kSeasonsSearched * season, smoothed ? SmoothedPoints() : 0, members_lookback});
}

}  // namespace muster
