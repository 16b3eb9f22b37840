#include "client/sources/csv/csv_layout.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/sources/api/cells.h"

namespace muster {
namespace {

constexpr size_t kNoHeader = SIZE_MAX;

// Whether `record` is a line such as "----+---", which underlines a header.
bool IsRule(const Record& record) {
  return !IsBlank(record) && std::ranges::all_of(record.cells, [](std::string_view cell) {
    return cell.find_first_not_of("-+=") == std::string_view::npos;
  });
}

// Handles the comments at the top of a space-delimited file: lines that begin with "#". NumPy
// writes its header as the last of them.
void ReadComments(Records& records, int fields) {
  const auto end = std::ranges::find_if(
      records, [](const Record& record) { return record.cells.front() != "#"; });
  for (auto comment = records.begin(); comment != end; ++comment) {
    if (comment + 1 == end && comment->size() == fields + 1) {
      comment->cells.erase(comment->cells.begin());
    } else if (comment + 1 != end || comment->size() != fields) {  // A column may be named "#".
      comment->cells.resize(1);
    }
  }
}

// Tells the header from what is above and below it.
class HeaderSearch {
 public:
  HeaderSearch(const Records& records, const SourceSpec& spec, CsvLayout& layout)
      : records_(records), layout_(layout) {
    for (const Record& record : records) {
      if (record.size() == layout.fields && !IsBlank(record)) rows_.push_back(&record);
    }
    // Only the later rows are sampled, since they are past any titles.
    if (rows_.size() > 1)
      rows_.erase(rows_.begin(), rows_.begin() + std::max<ptrdiff_t>(1, std::ssize(rows_) / 3));
    for (const Record* row : rows_) width_ = std::max(width_, row->Width());
    for (int c = 0; c < layout.fields; ++c) {
      const int values = CountIn(c, IsValue);
      layout.valued.push_back(values > 0 && values >= CountIn(c, IsWord));
      has_units_.push_back(CountIn(c, [](std::string_view cell) { return !UnitOf(cell).empty(); }) >
                           0);
    }
    layout.width = spec.header == false ? layout.fields : std::max(1, width_);
    valued_ = static_cast<int>(std::ranges::count(layout.valued, true));
  }

  // The first record that is not a title, if the file has no header.
  size_t FirstRow() const {
    size_t r = 0;
    while (r < records_.size() && (IsBlank(records_[r]) || IsTitle(r))) ++r;
    return r;
  }

  // Gives an empty first name to a header that is one name short, and returns whether it did. R
  // does not name its column of row names, and logs have one name for a date and a time.
  bool NameFirstColumn(Record& record) const {
    if (record.size() + 1 != layout_.fields || width_ != layout_.fields || rows_.size() < 2 ||
        !std::ranges::all_of(record.cells, IsWord))
      return false;
    std::set<std::string_view> names;
    double last = 0;
    for (const Record* row : rows_) {
      const std::string_view first = row->cells[0];
      if (IsValue(absl::StrCat(first, " ", row->cells[1])) &&
          row->cells[1].find(':') != std::string_view::npos)
        continue;
      double number = 0;
      const bool counts = ParseShortInteger(first, number) && (last == 0 || number == last + 1);
      if (!names.insert(first).second || !(counts || IsWord(first))) return false;
      last = number;
    }
    record.cells.emplace(record.cells.begin());
    return true;
  }

  size_t Header() const {
    const size_t first = FirstRow();
    if (first == records_.size()) return kNoHeader;
    if (valued_ == 0) return Recurs(first) ? kNoHeader : first;
    // The header is the fullest row of names above the data. In a tie, it is the first of the last
    // block of lines.
    size_t best = kNoHeader;
    bool gap = false;
    for (size_t r = 0; r < records_.size(); ++r) {
      const Record& record = records_[r];
      gap |= IsBlank(record);
      if (!Fits(record) || 2 * record.Filled() < width_) continue;
      const auto [values, words] = Tally(record);
      // One word may be a stray in a row of data, whose texts then come again.
      if (CountsUp(r) || NamesTimes(r) ||
          (words > 0 && words >= values && (words > 1 || !Recurs(r)))) {
        // In a space-delimited file, any title has several cells.
        const bool names = values == 0 && (words > 1 || layout_.delimiter == ' ');
        const int fullness = record.Filled() + (gap && names ? 1 : 0);
        if (best == kNoHeader || fullness > records_[best].Filled()) best = r;
        gap = false;
      } else if (values + words > 0) {
        break;
      }
    }
    return best;
  }

  bool IsUnits(size_t r) const {
    const Record& record = records_[r];
    const auto [values, words] = Tally(record);
    // An amount such as "<0.1" is data, and no unit.
    const auto is_amount = [](std::string_view cell) {
      return cell.size() > 1 && IsNumber(Trim(cell.substr(1))) && cell.find_first_of("<>~") == 0;
    };
    return IsRule(record) || (Fits(record) && values == 0 && words > 1 && !Recurs(r) &&
                              std::ranges::none_of(record.cells, is_amount));
  }

  // The values and the words that a record has in the columns of values.
  std::pair<int, int> Tally(const Record& record) const {
    int values = 0;
    int words = 0;
    for (int c = 0; c < std::min(record.size(), layout_.fields); ++c) {
      const std::string_view cell = record.cells[c];
      if (!layout_.valued[c] || IsMissingValue(cell)) continue;
      // Above plain numbers, "90%" is a name.
      ++(IsValue(cell) && (has_units_[c] || UnitOf(cell).empty()) ? values : words);
    }
    return {values, words};
  }

 private:
  template <typename Predicate>
  int CountIn(int column, Predicate predicate) const {
    return static_cast<int>(std::ranges::count_if(
        rows_, [&](const Record* row) { return predicate(row->cells[column]); }));
  }

  bool IsTitle(size_t r) const {
    const Record& record = records_[r];
    const std::string_view first = record.cells.front();
    if (layout_.fields == 1 || !IsWord(first)) return false;
    if (record.size() != layout_.fields && (record.size() == 1 || first.starts_with('#')))
      return true;
    const bool set_off = IsProse(record) || (r + 1 < records_.size() && IsBlank(records_[r + 1]));
    return record.Filled() == 1 &&
           (layout_.valued.front() || set_off || (valued_ == 0 && width_ > 2));
  }

  // Whether `record` has the table's size, not counting empty cells at its end.
  bool Fits(const Record& record) const {
    return record.Width() <= layout_.fields && record.size() >= width_;
  }

  // The whole numbers in a record, if it has no other values and they rise by equal steps.
  static std::vector<double> Progression(const Record& record) {
    std::vector<double> numbers;
    for (const std::string_view cell : record.cells) {
      double number = 0;
      if (!ParseShortInteger(cell, number)) {
        if (IsValue(cell)) return {};
        continue;
      }
      if (!numbers.empty() && number <= numbers.back()) return {};
      if (numbers.size() > 1 && number - numbers.back() != numbers[1] - numbers[0]) return {};
      numbers.push_back(number);
    }
    return numbers;
  }

  // Whether a record's numbers are names, such as 0, 1, 2 or 2021, 2022, 2023.
  bool CountsUp(size_t r) const {
    const std::vector<double> numbers = Progression(records_[r]);
    if (numbers.size() < 3 || r + 1 == records_.size() || Progression(records_[r + 1]).size() > 2 ||
        Recurs(r))
      return false;
    const bool years = numbers.front() >= 1900 && numbers.back() <= 2100;
    const bool fractions =
        std::ranges::count_if(records_[r + 1].cells, [](std::string_view cell) {
          return IsNumber(cell) && cell.find_first_of(".,") != std::string_view::npos;
        }) >= std::ssize(numbers);
    return years || fractions ||
           numbers.size() >= (std::ranges::any_of(records_[r].cells, IsWord) ? 5 : 6);
  }

  // Whether a record's values are all dates over numbers, or years that count down.
  bool NamesTimes(size_t r) const {
    if (r + 1 == records_.size() || Recurs(r)) return false;
    const Record& record = records_[r];
    const Record& next = records_[r + 1];
    Record reversed = record;
    std::ranges::reverse(reversed.cells);
    const std::vector<double> years = Progression(reversed);
    if (years.size() >= 5 && years.front() >= 1900 && years.back() <= 2100) return true;
    int dates = 0;
    for (int c = 0; c < std::min(record.size(), next.size()); ++c) {
      const std::string_view cell = record.cells[c];
      if (!IsValue(cell)) continue;
      if (IsNumber(cell) || (IsValue(next.cells[c]) && !IsNumber(next.cells[c]))) return false;
      dates += IsNumber(next.cells[c]) ? 1 : 0;
    }
    return dates >= 2;
  }

  // Whether one of a record's texts comes again further down its column, as a name would not.
  bool Recurs(size_t r) const {
    const Record& record = records_[r];
    return std::ranges::any_of(records_ | std::views::drop(r + 1), [&](const Record& later) {
      for (int c = 0; c < std::min({later.size(), record.size(), layout_.fields}); ++c) {
        if (!layout_.valued[c] && !later.cells[c].empty() && later.cells[c] == record.cells[c])
          return later.cells != record.cells;
      }
      return false;
    });
  }

  const Records& records_;
  CsvLayout& layout_;
  std::vector<const Record*> rows_;
  std::vector<bool> has_units_;  // For each column.
  int width_ = 0;
  int valued_ = 0;
};

// Returns the index of the first row, counting empty rows such as ",," just above `first`.
size_t WithEmptyRowsAbove(const Records& records, size_t first, int fields) {
  while (first > 0 && fields > 1 && records[first - 1].size() == fields &&
         IsBlank(records[first - 1])) {
    --first;
  }
  return first;
}

// Takes record `r` as the header, with any row of units below it. Returns the next record's index.
size_t TakeHeader(const Records& records, size_t r, const HeaderSearch& search, CsvLayout& layout) {
  const Record& header = layout.header.emplace(records[r++]);
  layout.header_doubtful = search.Tally(header).first > 0;
  if (r < records.size() && search.IsUnits(r)) layout.units = records[r++];
  // A header that does not fit the rows makes them ragged, and must not shift their names.
  if (header.size() < layout.width) layout.fields = layout.width = header.size();
  layout.width = std::max(layout.width, header.Width());
  layout.fields = std::max(layout.fields, layout.width);
  return r;
}

// Finds the delimiter and the quote. `named` is the delimiter that the file's "sep=" line gives.
CsvMarks FindMarks(std::string_view text, size_t begin, const SourceSpec& spec,
                   std::optional<char> named) {
  CsvMarks marks;
  marks.quote = spec.quote.value_or('"');
  const std::optional<char> given = spec.delimiter ? spec.delimiter : named;
  marks.delimiter = given ? *given : FindDelimiter(text, begin, marks.quote);
  // A file with commas or semicolons needs quotes around texts, so in it a stray quote is damage.
  if (!spec.quote && (marks.delimiter == '\t' || marks.delimiter == '|') &&
      HasStrayQuotes(text.substr(begin), marks.delimiter)) {
    marks.quote = kNoQuote;
  }
  return marks;
}

}  // namespace

CsvLayout FindLayout(std::string_view text, size_t begin, const SourceSpec& spec,
                     std::optional<CsvMarks> known) {
  CsvLayout layout;
  // Excel's way to name the delimiter.
  const std::string_view start = text.substr(begin, 6);
  const bool named = start.size() == 6 && start.starts_with("sep=") &&
                     (start[5] == '\n' || start[5] == '\r') && start[4] != '"';
  if (named) begin += 6;
  const CsvMarks marks =
      known ? *known : FindMarks(text, begin, spec, named ? std::optional(start[4]) : std::nullopt);
  layout.delimiter = marks.delimiter;
  layout.quote = marks.quote;

  Records records = SplitRecords(text, begin, layout.marks(), kSampledRecords);
  const auto [size, share] = UsualSize(records);
  layout.fields = share < 0.3 ? 1 : size;
  if (layout.delimiter == ' ') ReadComments(records, layout.fields);
  const HeaderSearch search(records, spec, layout);
  if (const size_t r = search.FirstRow(); r < records.size() && spec.header != false)
    layout.row_names = search.NameFirstColumn(records[r]);
  const size_t header = spec.header == false ? kNoHeader : search.Header();
  size_t first = header == kNoHeader ? search.FirstRow() : header;
  // The user has said where the table begins.
  if (spec.skip_rows) first = std::ranges::find_if_not(records, IsBlank) - records.begin();
  std::ranges::remove_copy_if(records | std::views::take(first), std::back_inserter(layout.titles),
                              IsBlank);
  if (first < records.size() && (header == first || spec.header == true)) {
    first = TakeHeader(records, first, search, layout);
  } else if (spec.keeps_all_rows) {
    first = WithEmptyRowsAbove(records, first, layout.fields);
  }
  layout.valued.resize(layout.fields);
  layout.data_begin = first == 0 ? begin : records[first - 1].end;
  return layout;
}

}  // namespace muster
