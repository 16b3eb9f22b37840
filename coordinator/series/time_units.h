#pragma once

#include <span>
#include <string>
#include <vector>

#include "coordinator/series/time_rules.h"

// What a time column of numbers means: Unix time, a date written as digits, or plain numbers.
namespace muster {

// The values of data.series.time_unit.
std::vector<std::string> TimeUnits();

// A form of digits that makes a date of every time, and of those `trained` first. Or else the unit
// in which a usual time is between 1973 and 5138, or else "none". The stamps need not be sorted.
// Without `all_forms`, the forms of digits are just those of days and months.
std::string InferTimeUnit(std::span<const Stamps> series, const std::string& trained = "",
                          bool all_forms = true);

// Seconds since the Unix epoch, or with "none" the number itself. NaN if it is no such time.
double InSeconds(double number, const std::string& unit);

}  // namespace muster
