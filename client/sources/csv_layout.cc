#include "client/sources/csv_layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "absl/strings/ascii.h"
#include "client/sources/cells.h"

namespace muster {
namespace {

constexpr size_t kSampledRecords = 100;
constexpr size_t kNoHeader = SIZE_MAX;
// In order of preference. A comma comes late because it also occurs in numbers and prose.
constexpr std::string_view kDelimiters = ";\t|, ";

using Records = std::vector<Record>;

bool IsWord(std::string_view cell) { return !IsMissingValue(cell) && !IsValue(cell); }
bool IsBlank(const Record& record) { return record.Filled() == 0; }

// The commonest number of cells above one, the earliest if they tie, and the share of rows with it.
std::pair<int, double> UsualSize(const Records& records) {
  std::map<int, int> counts;
  for (const Record& record : records) counts[record.size()] += IsBlank(record) ? 0 : 1;
  counts[1] = 0;
  int usual = 1;
  for (const Record& record : records)
    usual = counts[record.size()] > counts[usual] ? record.size() : usual;
  const auto rows = std::ranges::count_if(records, std::not_fn(IsBlank));
  return {usual, counts[usual] / std::max(1.0, static_cast<double>(rows))};
}

// Whether a cell has another delimiter in it, or a number and then a space.
bool LooksUnsplit(std::string_view cell) {
  const size_t space = cell.find(' ');
  const bool spaced = space != std::string_view::npos &&
                      (cell[space + 1] == ' ' || IsNumber(cell.substr(0, space)));
  return (spaced || cell.find_first_of(";\t|,") != std::string_view::npos) && !IsValue(cell);
}

// High if the rows agree in size, and no other delimiter is left over in their cells.
double Fitness(const Records& records, char delimiter) {
  const auto [size, share] = UsualSize(records);
  if (share < (delimiter == ' ' ? 0.6 : 0.3)) return 0;
  double cells = 0;
  double clean = 0;
  for (const Record& record : records) {
    for (size_t c = 0; record.size() == size && c < record.cells.size(); ++c, ++cells) {
      clean += LooksUnsplit(record.cells[c]) ? 0 : 1;
    }
  }
  return share * (0.5 + clean / cells) * (delimiter == ' ' ? 0.9 : 1);
}

// Whether it is one name above values such as "1,5" or "2024-01-05 10:30".
bool IsOneColumn(std::string_view text, size_t begin) {
  Records lines = SplitRecords(text, begin, ';', kSampledRecords);
  std::erase_if(lines, IsBlank);
  return lines.size() > 1 && lines.front().size() == 1 && IsWord(lines.front().cells[0]) &&
         lines.front().cells[0].find_first_of("\t|, ") == std::string_view::npos &&
         std::ranges::all_of(lines | std::views::drop(1), [](const Record& line) {
           return line.size() == 1 && !IsWord(line.cells[0]);
         });
}

char FindDelimiter(std::string_view text, size_t begin) {
  if (IsOneColumn(text, begin)) return ';';
  char best = ',';
  double best_fitness = 0;
  for (const char delimiter : kDelimiters) {
    const double fitness =
        Fitness(SplitRecords(text, begin, delimiter, kSampledRecords), delimiter);
    if (fitness <= best_fitness) continue;
    best = delimiter;
    best_fitness = fitness;
  }
  return best;
}

// Tells the header from what is above and below it.
class HeaderSearch {
 public:
  HeaderSearch(const Records& records, const SourceSpec& spec, CsvLayout& layout)
      : records_(records), layout_(layout) {
    std::vector<int> values(layout.fields);
    std::vector<int> words(layout.fields);
    // The later rows, which are past any titles.
    const auto is_row = [&](const Record& record) {
      return record.size() == layout.fields && !IsBlank(record);
    };
    const auto rows = std::ranges::count_if(records, is_row);
    for (const Record& record :
         records | std::views::filter(is_row) |
             std::views::drop(rows > 1 ? std::max<ptrdiff_t>(1, rows / 3) : 0)) {
      width_ = std::max(width_, record.Width());
      for (int c = 0; c < layout.fields; ++c) {
        if (!IsMissingValue(record.cells[c])) ++(IsValue(record.cells[c]) ? values : words)[c];
      }
    }
    for (int c = 0; c < layout.fields; ++c)
      layout.valued.push_back(values[c] > 0 && values[c] >= words[c]);
    layout.width = spec.header == false ? layout.fields : std::max(1, width_);
    valued_ = static_cast<int>(std::ranges::count(layout.valued, true));
  }

  // The first record that is not a title, if the file has no header.
  size_t FirstRow() const {
    return std::ranges::find_if_not(records_,
                                    [this](const Record& record) {
                                      if (IsBlank(record)) return true;
                                      const std::string_view first = record.cells.front();
                                      if (layout_.fields == 1 || first.empty() || !IsWord(first))
                                        return false;
                                      if (record.size() != layout_.fields &&
                                          (record.size() == 1 || first.starts_with('#')))
                                        return true;
                                      return record.Filled() == 1 && (layout_.valued.front() ||
                                                                      (valued_ == 0 && width_ > 2));
                                    }) -
           records_.begin();
  }

  size_t Header() const {
    const size_t first = FirstRow();
    if (first == records_.size()) return kNoHeader;
    if (valued_ == 0) return Recurs(first) ? kNoHeader : first;
    // Of the rows of names above the data, the fullest, and of those the first of the last block.
    size_t best = kNoHeader;
    bool gap = false;
    for (size_t r = 0; r < records_.size(); ++r) {
      const Record& record = records_[r];
      gap |= IsBlank(record);
      if (!Fits(record) || 2 * record.Filled() < width_) continue;
      const auto [values, words] = Tally(record);
      if (CountsUp(r) || (words > 0 && words >= values)) {
        if (best == kNoHeader ||
            record.Filled() + (gap && values == 0 && words > 1 ? 1 : 0) > records_[best].Filled())
          best = r;
        gap = false;
      } else if (values > 0) {
        break;
      }
    }
    return best;
  }

  bool IsUnits(const Record& record) const {
    const auto [values, words] = Tally(record);
    const auto is_rule = [](std::string_view cell) {
      return cell.find_first_not_of('-') == std::string_view::npos;
    };
    return Fits(record) && values == 0 &&
           (words > 1 || (!IsBlank(record) && std::ranges::all_of(record.cells, is_rule)));
  }

 private:
  // Empty cells at the end of a row do not count.
  bool Fits(const Record& record) const {
    return record.Width() <= layout_.fields && record.size() >= width_;
  }

  // The values and the words that a record has in the columns of values.
  std::pair<int, int> Tally(const Record& record) const {
    int values = 0;
    int words = 0;
    for (int c = 0; c < std::min(record.size(), layout_.fields); ++c) {
      if (layout_.valued[c] && !IsMissingValue(record.cells[c]))
        ++(IsValue(record.cells[c]) ? values : words);
    }
    return {values, words};
  }

  // Whether a record's numbers are names such as 0, 1, 2, 3 or 2021, 2022, 2023, and the next one's
  // are not.
  bool CountsUp(size_t r) const {
    const auto counts_up = [](const Record& record) {
      std::vector<double> numbers;
      for (const std::string_view cell : record.cells) {
        if (double number = 0; ParseShortInteger(cell, number)) {
          numbers.push_back(number);
        } else if (IsValue(cell)) {
          return false;
        }
      }
      const bool years = numbers.size() >= 3 && numbers.front() >= 1900 && numbers.back() <= 2100;
      return (years || (numbers.size() >= 6 && numbers.front() <= 1)) &&
             std::ranges::adjacent_find(numbers, [](double a, double b) { return b != a + 1; }) ==
                 numbers.end();
    };
    return r + 1 < records_.size() && counts_up(records_[r]) && !counts_up(records_[r + 1]);
  }

  // In a table of text, the first row is a header unless its values come again further down.
  bool Recurs(size_t r) const {
    return std::ranges::any_of(records_ | std::views::drop(r + 1), [&](const Record& later) {
      for (int c = 0; c < std::min(later.size(), records_[r].size()); ++c) {
        if (!later.cells[c].empty() && later.cells[c] == records_[r].cells[c])
          return later.cells != records_[r].cells;
      }
      return false;
    });
  }

  const Records& records_;
  CsvLayout& layout_;
  int width_ = 0;
  int valued_ = 0;
};

std::string_view FirstFilled(const Record& record) {
  return *std::ranges::find_if_not(record.cells, &std::string_view::empty);
}

bool IsTotal(const Record& record, const Records& neighbours) {
  static constexpr std::array<std::string_view, 8> kNames = {
      "total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"};
  std::string name = absl::AsciiStrToLower(FirstFilled(record));
  if (name.ends_with(':')) name.pop_back();
  // If other rows have it too, it is a category.
  const auto has_it = [&](const Record& other) {
    return !IsBlank(other) && FirstFilled(other) == FirstFilled(record);
  };
  return std::ranges::count(kNames, name) > 0 && std::ranges::count_if(neighbours, has_it) == 1;
}

// Whether it has the table's size, and a value where the table has values.
bool IsRow(const Record& record, const CsvLayout& layout) {
  if (record.size() != layout.fields) return false;
  for (int c = 0; c < layout.fields; ++c) {
    if (layout.valued[c] && IsValue(record.cells[c])) return true;
  }
  return std::ranges::count(layout.valued, true) == 0 && 2 * record.Filled() > layout.fields;
}

// A row that is merely cut short, or full of gaps, must not pass for a note.
bool IsNote(const Record& record, bool after_gap, const CsvLayout& layout) {
  const std::string_view first = record.cells.front();
  if (layout.fields == 1 || !IsWord(first) || IsRow(record, layout)) return false;
  if (record.size() == 1 || after_gap) return true;
  if (record.size() == layout.fields)
    return layout.valued.front() && 2 * record.Filled() <= layout.fields;
  return first.starts_with('#') || (layout.valued.front() && record.size() < layout.fields);
}

}  // namespace

CsvLayout FindLayout(std::string_view text, size_t begin, const SourceSpec& spec) {
  CsvLayout layout;
  // Excel's way to name the delimiter.
  const std::string_view start = text.substr(begin, 6);
  const bool named = start.size() == 6 && start.starts_with("sep=") &&
                     (start[5] == '\n' || start[5] == '\r') && start[4] != '"';
  if (named) begin += 6;
  if (spec.delimiter) {
    layout.delimiter = *spec.delimiter;
  } else {
    layout.delimiter = named ? start[4] : FindDelimiter(text, begin);
  }

  const Records records = SplitRecords(text, begin, layout.delimiter, kSampledRecords);
  const auto [size, share] = UsualSize(records);
  layout.fields = share < 0.3 ? 1 : size;
  const HeaderSearch search(records, spec, layout);
  const size_t header = spec.header == false ? kNoHeader : search.Header();
  size_t first = header == kNoHeader ? search.FirstRow() : header;
  // The user has said where the table begins.
  if (spec.skip_rows) first = std::ranges::find_if_not(records, IsBlank) - records.begin();
  std::ranges::remove_copy_if(records | std::views::take(first), std::back_inserter(layout.titles),
                              IsBlank);
  if (first < records.size() && (header == first || spec.header == true)) {
    layout.header = records[first++];
    layout.width = std::max(layout.width, layout.header->Width());
    layout.fields = std::max(layout.fields, layout.width);
    if (first < records.size() && search.IsUnits(records[first])) layout.units = records[first++];
  }
  layout.valued.resize(layout.fields);
  layout.data_begin = first == 0 ? begin : records[first - 1].end;
  return layout;
}

size_t FooterSize(const std::vector<Record>& last, const CsvLayout& layout) {
  size_t rows = last.size();
  for (; rows > 0; --rows) {
    const Record& record = last[rows - 1];
    size_t above = rows - 1;
    while (above > 0 && !IsBlank(last[above]) && !IsRow(last[above], layout)) --above;
    const bool after_gap = IsBlank(last[above]);
    if (!IsBlank(record) && !IsTotal(record, last) && !IsNote(record, after_gap, layout)) break;
  }
  return last.size() - rows;
}

}  // namespace muster
