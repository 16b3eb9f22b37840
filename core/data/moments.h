#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace muster {

// The spread of a column's numbers. Those beyond float32 are only counted, so that one cannot spoil
// the figures before it is refused by its row.
struct Moments {
  int64_t count = 0;
  int64_t missing = 0;
  int64_t too_large = 0;
  double mean = 0;
  double squares = 0;  // Of the distances from the mean.
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void Add(std::span<const double> numbers);

  double Deviation() const { return std::sqrt(squares / static_cast<double>(count)); }
};

}  // namespace muster
