#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/sources/api/cells.h"
#include "client/sources/csv/csv_layout.h"

namespace muster {
namespace {

std::string_view FirstFilled(const Record& record) {
  return *std::ranges::find_if_not(record.cells, &std::string_view::empty);
}

bool IsTotal(const Record& record, const Records& neighbours, std::string_view before) {
  static constexpr std::array<std::string_view, 11> kNames = {
      "total",  "totals", "grand total", "sum",  "summe",  "gesamt",
      "totale", "totaal", "subtotal",    "mean", "average"};
  std::string name = absl::AsciiStrToLower(FirstFilled(record));
  if (name.ends_with(':')) name.pop_back();
  // If other rows have it too, it is a category.
  const auto has_it = [&](const Record& other) {
    return !IsBlank(other) && FirstFilled(other) == FirstFilled(record);
  };
  if (std::ranges::count(kNames, name) == 0 || std::ranges::count_if(neighbours, has_it) > 1)
    return false;
  // The character after it, a delimiter or a quote, tells it from a longer word.
  const std::string_view first = FirstFilled(record);
  const std::string ended(first.data(), first.size() + 1);
  return !absl::StrContains(before, "\n" + ended) && !absl::StrContains(before, "\n\"" + ended);
}

// Whether `record` has the table's size, and a value where the table has values.
bool IsRow(const Record& record, const CsvLayout& layout) {
  if (record.size() != layout.fields) return false;
  for (int c = 0; c < layout.fields; ++c) {
    if (layout.valued[c] && IsValue(record.cells[c])) return true;
  }
  return std::ranges::count(layout.valued, true) == 0 && 2 * record.Filled() > layout.fields;
}

// Whether `record` has a word where the table has values.
bool HasWordAmongValues(const Record& record, const CsvLayout& layout) {
  for (int c = 0; c < std::min(record.size(), layout.fields); ++c) {
    if (layout.valued[c] && IsWord(record.cells[c])) return true;
  }
  return false;
}

// Whether `record` is a footnote. A row that is merely cut short, or full of missing values, must
// not pass for one.
bool IsNote(const Record& record, bool after_gap, const CsvLayout& layout) {
  const std::string_view first = record.cells.front();
  if (layout.fields == 1 || !IsWord(first) || IsRow(record, layout)) return false;
  if (record.size() == 1 || after_gap || IsProse(record)) return true;
  if (record.size() == layout.fields)
    return layout.valued.front() && 2 * record.Filled() <= layout.fields;
  return first.starts_with('#') || (layout.valued.front() && record.size() < layout.fields);
}

}  // namespace

size_t FooterSize(const Records& last, const CsvLayout& layout, std::string_view before,
                  bool all_rows) {
  size_t rows = last.size();
  for (; rows > 0; --rows) {
    const Record& record = last[rows - 1];
    // With one column, "" is a row whose value is missing.
    if (layout.fields == 1 && record.end - record.begin > 2 && IsBlank(record)) break;
    if (all_rows && (layout.fields > 1 || !IsBlank(record)) && record.size() >= layout.width &&
        !HasWordAmongValues(record, layout)) {
      break;
    }
    size_t above = rows - 1;
    while (above > 0 && !IsBlank(last[above]) && !IsRow(last[above], layout)) --above;
    // A spreadsheet that pads a note pads the gap too, so a padded line after a bare gap is a row.
    const bool padded = record.size() == layout.fields && !HasWordAmongValues(record, layout);
    const bool after_gap = IsBlank(last[above]) && (last[above].size() > 1 || !padded);
    if (!IsBlank(record) && !IsTotal(record, last, before) && !IsNote(record, after_gap, layout))
      break;
  }
  return last.size() - rows;
}

}  // namespace muster
