#include "client/sources/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "arrow/util/utf8.h"

namespace muster {

bool IsUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

bool IsMissing(std::string_view cell) {
  static constexpr std::array<std::string_view, 10> kSpellings = {
      "", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"};
  return std::ranges::find(kSpellings, cell) != kSpellings.end();
}

std::optional<double> ParseNumber(std::string_view cell) {
  double number = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const bool plain = error == std::errc() && end == cell.data() + cell.size();
  // The slower parser also takes a plus sign, and values out of range. Hex is left as text.
  if (!plain &&
      (cell.find_first_of("xX") != std::string_view::npos || !absl::SimpleAtod(cell, &number))) {
    return std::nullopt;
  }
  return std::isnan(number) ? std::nullopt : std::optional(number);
}

bool IsNumberWithCommas(std::string_view cell) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  return !cell.empty() && absl::ascii_isdigit(cell.back()) &&
         cell.find(',') != std::string_view::npos &&
         cell.find_first_not_of("0123456789,.eE+-") == std::string_view::npos;
}

}  // namespace muster
