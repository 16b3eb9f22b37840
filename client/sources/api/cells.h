#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the text of one cell may mean.
namespace muster {

using CellSpan = std::span<const std::string_view>;

std::string_view TrimSlowly(std::string_view cell);

// Without spaces of any kind, line breaks or a byte order mark at its ends. The functions below
// expect that.
inline std::string_view Trim(std::string_view cell) {
  const auto is_plain = [](char byte) { return static_cast<signed char>(byte) > ' '; };
  // Most padding is one space or tab after the delimiter.
  if (!cell.empty() && (cell.front() == ' ' || cell.front() == '\t')) cell.remove_prefix(1);
  return cell.empty() || (is_plain(cell.front()) && is_plain(cell.back())) ? cell
                                                                           : TrimSlowly(cell);
}

bool IsAscii(std::string_view text);
bool IsUtf8(std::string_view text);
// With a question mark for each byte that is not UTF-8.
std::string ValidUtf8(std::string text);
// UTF-8 in normal form C, in which an accented letter has one spelling.
std::string Composed(std::string_view text);

// Spellings such as NA, which mark a gap in any column.
bool IsMissingText(std::string_view cell);
// Those, and ones such as "-" and "None", which could be categories but cannot be numbers.
bool IsMissingValue(std::string_view cell);

// The commonest kind of number, which reads the same with any decimal mark.
inline bool ParseShortInteger(std::string_view cell, double& number) {
  if (cell.empty() || cell.size() > 15) return false;
  int64_t value = 0;
  for (const char digit : cell) {
    if (digit < '0' || digit > '9') return false;
    value = 10 * value + (digit - '0');
  }
  number = static_cast<double>(value);
  return true;
}

// The currency or percent sign on either side of a cell, or nothing.
std::string_view UnitOf(std::string_view cell);

// A number may have a unit, and 5% is 0.05. `decimal` is '.' or ','. The other, a space or an
// apostrophe may part thousands. A number beyond double's range becomes an infinity, which is
// refused later with its row.
std::optional<double> ParseNumber(std::string_view cell, char decimal);
// Parses cells for as long as they are whole numbers or, given `decimal`, any without thousands
// marks. Returns how many that was.
size_t ParsePlainNumbers(CellSpan cells, std::optional<char> decimal, double* numbers);
// With either decimal mark.
bool IsNumber(std::string_view cell);

// Appends the numbers of "[1, 2]", "[1. 2.]" or "{1,NULL}", row by row if lists are nested. Returns
// false, perhaps having appended some, unless the cell is such a list and not empty.
bool ParseList(std::string_view cell, std::vector<double>& numbers);

// Whether it is a number, a date or a list, and so no column's name.
bool IsValue(std::string_view cell);
inline bool IsWord(std::string_view cell) { return !IsMissingValue(cell) && !IsValue(cell); }

}  // namespace muster
