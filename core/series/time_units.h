#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// The units of a time column that holds numbers: Unix time, a date written as digits, or "none".
namespace muster {

inline constexpr std::array<std::string_view, 4> kUnixUnits = {"s", "ms", "us", "ns"};
// The forms of a date written as digits. "yyyymm" comes before "yyyyww", because six digits may fit
// either.
inline constexpr std::array<std::string_view, 8> kDigitForms = {
    "yyyymmdd", "yyyymm",     "yyyyww",       "yyyyq",
    "yyyyddd",  "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss"};

// All the values that data.series.time_unit may have.
std::vector<std::string> TimeUnits();

// Converts `number` from `unit` to seconds since the Unix epoch, or with "none" leaves it as it is.
// Returns NaN if it is not a valid time in that unit.
double InSeconds(double number, std::string_view unit);

}  // namespace muster
