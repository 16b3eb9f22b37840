#pragma once

#include <string>
#include <vector>

// Numbers, times and tables, as people read them.
namespace muster {

using Row = std::vector<std::string>;

// Cells in columns, made printable.
std::string AlignedTable(std::vector<Row> rows);

// Four significant digits.
std::string Figure(double number);
// The same, or "undefined".
std::string ScoreText(double score);
// "950", "12.3k", "4.56M".
std::string Abbreviate(double number);
// "42%", or "<1%" for a part that is there at all.
std::string Share(double part, double whole);
// "12 ms", "3.4 s", "5m 06s", "2h 05m".
std::string DurationText(double seconds);
std::string LocalTime(double unix_seconds);

}  // namespace muster
