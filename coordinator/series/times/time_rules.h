#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/series/timeline.h"

// Frequency inference: which regular grid the times of a source's rows lie on.
namespace muster {

// The timestamp of one row, with the code of its file and its row number in the dataset.
struct Stamp {
  double time;
  uint32_t file;
  uint32_t row;
};

// The stamps of one series, by ascending time.
using Stamps = std::vector<Stamp>;

// Calls `visit(stamps, i)` on a deterministic sample of the stamps, spread evenly over all series.
template <typename Visit>
void ForSampledStamps(std::span<const Stamps> series, const Visit& visit) {
  constexpr size_t kEnough = 100'000;
  size_t all = 0;
  for (const Stamps& stamps : series) all += stamps.size();
  size_t seen = 0;
  for (const Stamps& stamps : series) {
    for (size_t i = 0; i < stamps.size(); ++i) {
      // A hash picks the stamps, since every nth could keep in step with a pattern of gaps.
      if (all <= kEnough || (++seen * 0x9e3779b97f4a7c15 >> 32) % all < kEnough) visit(stamps, i);
    }
  }
}

template <typename T>
T Median(std::vector<T> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Sorts stamps by time, and then by row.
void SortStamps(Stamps& stamps);

// Infers the frequency as the commonest distance between neighbouring times, unless that comes from
// a burst or from gaps. Returns nothing if no series has two times.
std::optional<Frequency> InferSpacing(std::span<const Stamps> series, bool dated);

// The grid that passes through most of a series' times, or nearest to them. With `evenings`, a
// business day may begin on the evening before, as one east of Greenwich does in UTC.
Timeline FitTimeline(const Stamps& stamps, const Frequency& spacing, bool evenings = true);

// The grid whose points begin the calendar's hours, days, weeks (on Monday) or months.
Timeline CalendarTimeline(const Frequency& spacing);

// Two files of one series that have rows at the same times, beyond a shared boundary.
struct Overlap {
  uint32_t first_file;
  uint32_t second_file;
  int64_t rows;
  double from;
};

std::optional<Overlap> FindOverlap(const Stamps& stamps);

}  // namespace muster
