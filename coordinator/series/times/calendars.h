#pragma once

#include <span>
#include <vector>

#include "coordinator/series/times/time_rules.h"

// Calendar inference for rows whose steps are not even, such as paydays and opening hours.
namespace muster {

// The two to four days of the month that most rows are on, for Frequency::month_days. Empty if
// there are none.
std::vector<int> FindMonthDays(std::span<const Stamps> series);

// The open stretches of the week, for Frequency::open. A stretch is closed if it never has a row,
// and came round too often for that to be chance. Empty if none is closed. With `coarsened`, rows
// fall into the steps, and otherwise lie near them.
std::vector<Range> FindOpenSteps(std::span<const Stamps> series, const Frequency& spacing,
                                 bool coarsened);

// Whether the series' grid should be in local time rather than UTC, given their stamps in each.
// Daily data and opening hours follow local time. Unbroken hours do not, since daylight saving
// skips and repeats one.
bool KeepsLocalTime(std::span<const Stamps> utc, std::span<const Stamps> local,
                    const std::optional<Frequency>& given);

}  // namespace muster
