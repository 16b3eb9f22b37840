#pragma once

#include <cstdint>

namespace muster {

// A half-open range of positions: [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const Range&) const = default;

  int64_t size() const { return end - begin; }

  // One of `parts` near-equal pieces. Together they cover the range once; some may be empty.
  Range Part(int64_t part, int64_t parts) const {
    return {begin + size() * part / parts, begin + size() * (part + 1) / parts};
  }
};

}  // namespace muster
