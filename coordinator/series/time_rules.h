#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/series/timeline.h"

// What the times of a source's rows mean, and which grid they lie on.
namespace muster {

struct Stamp {
  double time;
  uint32_t file;
  uint32_t row;
};

// Of one series, by ascending time.
using Stamps = std::vector<Stamp>;

// The values of data.series.time_unit.
std::vector<std::string> TimeUnits();

// Dates written as digits, or else the unit in which a usual time is between 1973 and 5138, or else
// "none". The stamps need not be sorted yet.
std::string InferTimeUnit(std::span<const Stamps> series);

// Seconds since the Unix epoch, or with "none" the number itself. NaN if it is no such time.
double InSeconds(double number, const std::string& unit);

// The commonest distance between neighbours, unless that is a burst or the result of gaps. Nothing
// if no series has two times.
std::optional<Frequency> InferSpacing(std::span<const Stamps> series, bool dated);

// The grid that passes through most of a series' times, or nearest to them.
Timeline FitTimeline(const Stamps& stamps, const Frequency& spacing);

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
