#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Parsers and tests for the text of one cell: missing values, numbers, lists and UTF-8.
namespace muster {

using CellSpan = std::span<const std::string_view>;

// The slow path of Trim.
std::string_view TrimSlowly(std::string_view cell);

// Returns `cell` without spaces of any kind, line breaks or a byte order mark at its ends. The
// other functions of this file expect trimmed cells.
inline std::string_view Trim(std::string_view cell) {
  const auto is_plain = [](char byte) { return static_cast<signed char>(byte) > ' '; };
  // Most padding is one space or tab after the delimiter.
  if (!cell.empty() && (cell.front() == ' ' || cell.front() == '\t')) cell.remove_prefix(1);
  return cell.empty() || (is_plain(cell.front()) && is_plain(cell.back())) ? cell
                                                                           : TrimSlowly(cell);
}

bool IsAscii(std::string_view text);
bool IsUtf8(std::string_view text);
// Returns `text` with a question mark for each byte that is not UTF-8.
std::string ValidUtf8(std::string text);
// Returns `text` in Unicode normal form C, in which an accented letter has one spelling.
std::string ToNfc(std::string_view text);

// Whether `cell` is empty, or a spelling such as NA that marks a missing value in any column.
bool IsMissingText(std::string_view cell);
// Whether `cell` marks a missing value in a column that is not text. Beyond IsMissingText, it
// accepts spellings such as "-" and "None", which could be categories but cannot be numbers.
bool IsMissingValue(std::string_view cell);

// Parses up to 15 digits with no sign: the commonest kind of number, which reads alike with any
// decimal mark.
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

// Parses a number, which may have a unit: 5% is 0.05. `decimal` is '.' or ','. The other mark, a
// space or an apostrophe may separate thousands. A number beyond double's range becomes an
// infinity, which is refused later with its row.
std::optional<double> ParseNumber(std::string_view cell, char decimal);
// Parses the leading cells that are short integers or, given `decimal`, any numbers without
// thousands marks. Returns how many it parsed.
size_t ParsePlainNumbers(CellSpan cells, std::optional<char> decimal, double* numbers);
// Whether `cell` is a number with either decimal mark.
bool IsNumber(std::string_view cell);

// Appends the numbers of "[1, 2]", "[1. 2.]" or "{1,NULL}", row by row if lists are nested. Returns
// false, perhaps having appended some, unless the cell is such a list and not empty.
bool ParseList(std::string_view cell, std::vector<double>& numbers);

// Whether `cell` is a number, a date or a list, and so is no column's name.
bool IsValue(std::string_view cell);
// Whether `cell` is text: neither a value nor missing.
inline bool IsWord(std::string_view cell) { return !IsMissingValue(cell) && !IsValue(cell); }

}  // namespace muster
