#pragma once

#include <span>
#include <vector>

#include "coordinator/series/times/time_rules.h"

// Finds the calendars that rows keep to, where their steps are not even.
namespace muster {

// The two to four days of the month that most rows are on, as in Frequency. Empty if there are
// none.
std::vector<int> FindMonthDays(std::span<const Stamps> series);

// The steps of the week that are left once those that never have a row are closed, as in Frequency.
// Empty if none is closed: a stretch is only if chance would not have kept it empty so often. With
// `coarsened`, rows fall into the steps, and otherwise lie near them.
std::vector<Range> FindOpenSteps(std::span<const Stamps> series, const Frequency& spacing,
                                 bool coarsened);

// Whether series keep to their own clocks, in which their times are `local`, rather than to UTC.
// Days do, and so do opening hours. Unbroken hours do not, since a clock skips and repeats one.
bool KeepsLocalTime(std::span<const Stamps> utc, std::span<const Stamps> local,
                    const std::optional<Frequency>& given);

}  // namespace muster
