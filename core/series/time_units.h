#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// The units of a time column that holds numbers: Unix time, a date written as digits, or "none".
namespace muster {

inline constexpr std::array<std::string_view, 4> kUnixUnits = {"s", "ms", "us", "ns"};
// Months come before weeks, which the same digits would spell.
inline constexpr std::array<std::string_view, 8> kDigitForms = {
    "yyyymmdd", "yyyymm",     "yyyyww",       "yyyyq",
    "yyyyddd",  "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss"};

// All the values that data.series.time_unit may have.
std::vector<std::string> TimeUnits();

// Seconds since the Unix epoch, or with "none" the number itself. NaN if it is no such time.
double InSeconds(double number, std::string_view unit);

}  // namespace muster
