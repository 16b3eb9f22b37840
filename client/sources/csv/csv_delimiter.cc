#include <algorithm>
#include <map>
#include <ranges>

#include "client/sources/api/cells.h"
#include "client/sources/csv/csv_layout.h"

namespace muster {
namespace {

// The candidate delimiters, in order of preference. A comma comes late because it also occurs in
// numbers and prose.
constexpr std::string_view kDelimiters = ";\t|, ";

// Whether a cell has another delimiter in it, or a number and then a space.
bool LooksUnsplit(std::string_view cell) {
  const size_t space = cell.find(' ');
  const bool spaced =
      space != std::string_view::npos &&
      (cell.find("  ") != std::string_view::npos || IsNumber(cell.substr(0, space)));
  return (spaced || cell.find_first_of(";\t|,") != std::string_view::npos) && !IsValue(cell);
}

// Scores `delimiter`: high if the rows agree in size, and no other delimiter is left in their
// cells.
double DelimiterScore(const Records& records, char delimiter) {
  const auto [size, share] = UsualSize(records);
  if (share < (delimiter == ' ' ? 0.6 : 0.3)) return 0;
  double cells = 0;
  double clean = 0;
  bool values = false;
  for (const Record& record : records) {
    for (size_t c = 0; record.size() == size && c < record.cells.size(); ++c, ++cells) {
      clean += LooksUnsplit(record.cells[c]) ? 0 : 1;
      values = values || IsValue(record.cells[c]);
    }
  }
  const double fitness = share * (0.5 + clean / cells);
  if (delimiter == ' ') return values ? 0.9 * fitness : 0;  // Words alone are more likely prose.
  // A header that fits every row outweighs whatever their cells hold.
  const auto first = std::ranges::find(records, size, &Record::size);
  const auto ragged_rows = std::count_if(first, records.end(), [&](const Record& record) {
    return record.size() != size && !IsBlank(record);
  });
  const bool header = ragged_rows <= 1 + (records.end() - first) / 12 &&
                      std::ranges::all_of(first->cells, IsWord) &&
                      std::ranges::none_of(first->cells, LooksUnsplit);
  return fitness + (header ? 1 : 0);
}

// Whether the text is a single column: one name above values such as "1,5" or "2024-01-05 10:30".
bool IsOneColumn(std::string_view text, size_t begin, char quote) {
  Records lines = SplitRecords(text, begin, {';', quote}, kSampledRecords);
  std::erase_if(lines, IsBlank);
  return lines.size() > 1 && lines.front().size() == 1 && IsWord(lines.front().cells[0]) &&
         lines.front().cells[0].find_first_of("\t|, ") == std::string_view::npos &&
         std::ranges::all_of(lines | std::views::drop(1), [](const Record& line) {
           return line.size() == 1 && !IsWord(line.cells[0]);
         });
}

}  // namespace

std::pair<int, double> UsualSize(const Records& records) {
  const auto is_row = [](const Record& record) {
    return !IsBlank(record) && record.cells.front() != "#";
  };
  std::map<int, int> counts;
  for (const Record& record : records) counts[record.size()] += is_row(record) ? 1 : 0;
  counts[1] = 0;
  int usual = 1;
  for (const Record& record : records)
    usual = counts[record.size()] > counts[usual] ? record.size() : usual;
  const auto rows = std::ranges::count_if(records, is_row);
  return {usual, counts[usual] / std::max(1.0, static_cast<double>(rows))};
}

char FindDelimiter(std::string_view text, size_t begin, char quote) {
  if (IsOneColumn(text, begin, quote)) return ';';
  char best = ',';
  double best_fitness = 0;
  for (const char delimiter : kDelimiters) {
    const double fitness =
        DelimiterScore(SplitRecords(text, begin, {delimiter, quote}, kSampledRecords), delimiter);
    if (fitness <= best_fitness) continue;
    best = delimiter;
    best_fitness = fitness;
  }
  return best;
}

}  // namespace muster
