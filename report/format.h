#pragma once

#include <string>
#include <vector>

// Formats numbers, times and tables for people to read.
namespace muster {

using Row = std::vector<std::string>;

// Lays `rows` out as text in aligned columns, with control characters escaped.
std::string AlignedTable(std::vector<Row> rows);

// `number` with four significant digits.
std::string FormatNumber(double number);
// `score` with four significant digits, or "undefined" for NaN.
std::string ScoreText(double score);
// "950", "12.3k", "4.56M".
std::string Abbreviate(double number);
// `part` as a percentage of `whole`: "42%", or "<1%" for a small part that is above zero.
std::string Share(double part, double whole);
// "12 ms", "3.4 s", "5m 06s", "2h 05m".
std::string DurationText(double seconds);
std::string LocalTime(double unix_seconds);

}  // namespace muster
