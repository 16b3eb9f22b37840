#pragma once

#include <cstdint>
#include <string>

#include "core/series/frequency.h"

namespace muster {

// One series' time grid: it maps the whole positions of its points to times, and back. A time is
// seconds since the Unix epoch, or a plain number, for which `spacing` counts plain units as if
// they were seconds.
struct Timeline {
  Frequency spacing;
  // The time of position 0. For business days and parts of months it is the time of day, and with
  // closed hours, how far the points lie past the steps from midnight.
  double anchor = 0;
  bool month_end = false;  // Monthly points are on the month's last day, whatever the anchor's day.

  double TimeOf(int64_t position) const;
  // The last position that is not after `time`.
  int64_t Floor(double time) const;
  int64_t Nearest(double time) const;
  // The first position that is not before `time`.
  int64_t Ceiling(double time) const;
  // Whether the step nearest to `time`, or with `floor` the one that it falls in, is closed.
  bool IsClosed(double time, bool floor) const;
  // The step nearest to `time`, or with `floor` the one that it falls in, counted from a Monday's
  // midnight as if no step were closed.
  int64_t StepOf(double time, bool floor) const;
};

bool IsWeekend(double time);

// `value` modulo `period`. The result is never negative.
inline int64_t FloorMod(int64_t value, int64_t period) {
  return (value % period + period) % period;
}

// Prints `time` as a date if `dated`, and otherwise as a number without its rounding noise.
std::string TimeText(double time, bool dated);

}  // namespace muster
