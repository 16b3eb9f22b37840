#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

namespace muster {

// Running statistics of a column's numbers: their count, mean, variance and range. Numbers too
// large for float32 are only counted, so that one cannot spoil the statistics before the check of
// its row refuses it.
struct Moments {
  int64_t count = 0;
  int64_t missing = 0;
  int64_t too_large = 0;
  double mean = 0;
  double squares = 0;  // The sum of the squared distances from the mean.
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();

  void Add(std::span<const double> numbers);

  // The population standard deviation.
  double Deviation() const { return std::sqrt(squares / static_cast<double>(count)); }
};

}  // namespace muster
