#include "client/sources/api/cells.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/data/block.h"
#include "core/data/dates.h"
#include "core/data/schema.h"
#include "fast_float/fast_float.h"
#include "simdjson.h"
#include "utf8proc.h"

namespace muster {
namespace {

constexpr std::string_view kNoBreakSpace = "\u00A0";

bool ParsePlain(std::string_view cell, char decimal, double& number) {
  const fast_float::parse_options options(
      fast_float::chars_format::general | fast_float::chars_format::allow_leading_plus, decimal);
  const char* end = cell.data() + cell.size();
  const auto result = fast_float::from_chars_advanced(end - cell.size(), end, number, options);
  return result.ptr == end && result.ec != std::errc::invalid_argument && !std::isnan(number);
}

std::optional<double> ParsePlain(std::string_view cell, char decimal) {
  double number = 0;
  return ParsePlain(cell, decimal, number) ? std::optional(number) : std::nullopt;
}

// Moves the digits at the start of `rest` to `plain`, and returns how many there were.
size_t TakeDigits(std::string_view& rest, std::string& plain) {
  const size_t count = std::ranges::find_if_not(rest, absl::ascii_isdigit) - rest.begin();
  plain += rest.substr(0, count);
  rest.remove_prefix(count);
  return count;
}

std::optional<double> ParseGrouped(std::string_view rest, char decimal) {
  std::string plain;
  if (absl::ConsumePrefix(&rest, "-") || absl::ConsumePrefix(&rest, "\u2212")) {
    plain = "-";
  } else {
    absl::ConsumePrefix(&rest, "+");
  }
  const bool zero_first = rest.starts_with('0');
  size_t group = TakeDigits(rest, plain);
  if (group == 0) return std::nullopt;
  const std::array<std::string_view, 7> marks = {
      decimal == '.' ? "," : ".", " ", "'", kNoBreakSpace, "\u202F", "\u2009", "\u2019"};
  const auto* mark =
      std::ranges::find_if(marks, [&](std::string_view each) { return rest.starts_with(each); });
  if (mark != marks.end()) {
    if (zero_first || group > 3) return std::nullopt;
    while (absl::ConsumePrefix(&rest, *mark)) {
      group = TakeDigits(rest, plain);
      // India puts commas between pairs of digits, but for the last three.
      const bool pair = group == 2 && *mark == "," && rest.starts_with(',');
      if (group != 3 && !pair) return std::nullopt;
    }
  }
  return ParsePlain(plain.append(rest), decimal);
}

}  // namespace

std::string_view TrimSlowly(std::string_view cell) {
  do {
    cell = absl::StripAsciiWhitespace(cell);
  } while (absl::ConsumePrefix(&cell, kNoBreakSpace) || absl::ConsumeSuffix(&cell, kNoBreakSpace) ||
           absl::ConsumePrefix(&cell, "\uFEFF"));
  return cell;
}

bool IsAscii(std::string_view text) {
  unsigned char any = 0;
  for (const unsigned char byte : text) any |= byte;
  return any < 0x80;
}

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

std::string ValidUtf8(std::string text) {
  for (ptrdiff_t at = 0; at < std::ssize(text);) {
    int32_t code = 0;
    const auto size =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(&text[at]), std::ssize(text) - at, &code);
    if (size < 1) text[at] = '?';
    at += size < 1 ? 1 : size;
  }
  return text;
}

std::string ToNfc(std::string_view text) {
  uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text),
                                 &bytes, UTF8PROC_COMPOSE);
  const std::unique_ptr<uint8_t, decltype(&std::free)> owner(bytes, &std::free);
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

bool IsMissingText(std::string_view cell) {
  return cell.size() <= 4 && std::ranges::find(kMissingTexts, cell) != kMissingTexts.end();
}

bool IsMissingValue(std::string_view cell) {
  static constexpr std::array<std::string_view, 16> kSpellings = {
      "-",    "--",  ".",   "..",   "\u2013", "\u2014", "na",   "n/a",
      "n.a.", "#na", "nan", "-nan", "nil",    "none",   "null", "missing"};
  return IsMissingText(cell) || std::ranges::any_of(kSpellings, [&](std::string_view spelling) {
           return cell.size() == spelling.size() && absl::EqualsIgnoreCase(cell, spelling);
         });
}

std::string_view UnitOf(std::string_view cell) {
  static constexpr std::array<std::string_view, 6> kUnits = {"%", "$", "€", "£", "¥", "₹"};
  absl::ConsumePrefix(&cell, "-");
  const auto* unit = std::ranges::find_if(kUnits, [&](std::string_view each) {
    return cell.ends_with(each) || (each != "%" && cell.starts_with(each));
  });
  return unit == kUnits.end() ? "" : *unit;
}

std::optional<double> ParseNumber(std::string_view cell, char decimal) {
  std::optional<double> number = ParsePlain(cell, decimal);
  if (!number) number = ParseGrouped(cell, decimal);
  const std::string_view unit = number ? "" : UnitOf(cell);
  if (unit.empty()) return number;
  const size_t at = cell.find(unit);
  const std::string bare =
      absl::StrCat(Trim(cell.substr(0, at)), Trim(cell.substr(at + unit.size())));
  // An exponent rounds just as 0.05 does, which a division would not.
  return ParseGrouped(unit == "%" ? bare + "e-2" : bare, decimal);
}

[[gnu::flatten]] size_t ParsePlainNumbers(CellSpan cells, std::optional<char> decimal,
                                          double* numbers) {
  size_t row = 0;
  while (row < cells.size() && ParseShortInteger(cells[row], numbers[row])) ++row;
  if (!decimal) return row;
  while (row < cells.size() && ParsePlain(cells[row], *decimal, numbers[row])) ++row;
  return row;
}

bool IsNumber(std::string_view cell) { return ParseNumber(cell, '.') || ParseNumber(cell, ','); }

bool ParseList(std::string_view cell, std::vector<double>& numbers) {
  constexpr std::string_view kBetween = "[]{}, \t\r\n";
  if (!(cell.starts_with('[') && cell.ends_with(']')) &&
      !(cell.starts_with('{') && cell.ends_with('}')))
    return false;
  const size_t before = numbers.size();
  for (size_t begin = 0;
       (begin = cell.find_first_not_of(kBetween, begin)) != std::string_view::npos;) {
    const std::string_view item = cell.substr(begin, cell.find_first_of(kBetween, begin) - begin);
    const std::optional<double> number = ParsePlain(item, '.');
    if (!number && !IsMissingValue(item)) return false;
    numbers.push_back(number.value_or(kMissingNumber));
    begin += item.size();
  }
  // Brackets around nothing but gaps are more likely a unit, such as "[-]".
  return std::ranges::any_of(std::span(numbers).subspan(before),
                             [](double n) { return !std::isnan(n); }) ||
         numbers.size() > before + 1;
}

bool IsValue(std::string_view cell) {
  std::vector<double> list;
  return IsNumber(cell) || ParseDate(cell, DayOrder::kDayFirst) ||
         ParseDate(cell, DayOrder::kMonthFirst) || ParseList(cell, list);
}

}  // namespace muster
