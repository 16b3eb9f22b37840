#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "core/step_plan.h"

namespace muster {

// Holds either numbers, or codes and words.
struct BlockColumn {
  static constexpr int32_t kMissing = -1;

  std::vector<double> numbers;     // NaN is a missing value.
  std::vector<int32_t> codes;      // Indexes into `words`, or kMissing.
  std::vector<std::string> words;  // In order of first appearance.

  bool is_text() const { return !codes.empty(); }

  bool IsMissing(size_t row) const {
    return is_text() ? codes[row] == kMissing : std::isnan(numbers[row]);
  }
};

// Consecutive rows of a dataset, unscaled. Never empty.
struct Block {
  Range rows;
  std::vector<BlockColumn> columns;
};

}  // namespace muster
