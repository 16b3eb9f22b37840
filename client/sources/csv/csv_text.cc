#include "client/sources/csv/csv_text.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "client/sources/api/cells.h"
#include "client/sources/api/source_spec.h"

namespace muster {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

bool IsBreak(char byte) { return byte == '\n' || byte == '\r'; }
bool IsSpace(char byte) { return byte == ' ' || byte == '\t' || byte == kSpacesMark; }

bool EndsCell(char byte, char delimiter) {
  return IsBreak(byte) || (delimiter == ' ' ? IsSpace(byte) : byte == delimiter);
}

bool IsPadding(char byte, char delimiter) {
  return delimiter == ' ' ? IsSpace(byte) : (byte == ' ' || byte == '\t') && byte != delimiter;
}

size_t SkipPadding(std::string_view text, size_t at, char delimiter) {
  while (at < text.size() && IsPadding(text[at], delimiter)) ++at;
  return at;
}

size_t ClosingQuote(std::string_view text, size_t open) {
  const char quote = text[open];
  size_t close = text.find(quote, open + 1);
  while (close != kNotFound && text.substr(close + 1).starts_with(quote))
    close = text.find(quote, close + 2);
  return close;
}

// Returns where the cell that starts at `at` ends, or kNotFound if the text ends first.
size_t TakeCell(std::string_view text, size_t at, CsvMarks marks, Record& record) {
  const char delimiter = marks.delimiter;
  const bool quoted = marks.quote != kNoQuote && text.substr(at).starts_with(marks.quote);
  size_t end = quoted ? ClosingQuote(text, at) : at;
  while (end < text.size() && !EndsCell(text[end], delimiter)) ++end;
  if (end >= text.size()) return kNotFound;
  std::string_view cell = Trim(text.substr(at, end - at));
  if (quoted && cell.size() > 1 && cell.ends_with(marks.quote))
    cell = Trim(cell.substr(1, cell.size() - 2));
  record.cells.push_back(cell);
  return end;
}

// Marks the runs of spaces between two cells, among `rows[begin, end)`, which holds no quoted cell.
void MarkSpaces(std::span<char> rows, size_t begin, size_t end) {
  const std::string_view text(rows.data(), rows.size());
  for (size_t at = begin; at < end; ++at) {
    if (!IsSpace(text[at])) continue;
    const size_t next = SkipPadding(text, at, ' ');
    if (at > 0 && !IsBreak(text[at - 1]) && next < text.size() && !IsBreak(text[next]))
      rows[at] = kSpacesMark;
    at = next - 1;
  }
}

}  // namespace

int Record::Filled() const {
  return size() - static_cast<int>(std::ranges::count(cells, std::string_view()));
}

int Record::Width() const {
  int width = size();
  while (width > 0 && cells[width - 1].empty()) --width;
  return width;
}

bool IsProse(const Record& record) {
  const std::string_view first = record.cells.front();
  return record.Width() == 1 && (first.find(": ") != kNotFound || first.starts_with("* ") ||
                                 first.starts_with("# ") || std::ranges::count(first, ' ') >= 4);
}

std::vector<Record> SplitRecords(std::string_view text, size_t begin, CsvMarks marks, size_t most) {
  const char delimiter = marks.delimiter;
  std::vector<Record> records;
  while (records.size() < most) {
    Record record{.begin = begin};
    size_t at = begin;
    do {
      at = TakeCell(text, SkipPadding(text, at, delimiter), marks, record);
      if (at == kNotFound) return records;
    } while (!IsBreak(text[at++]));
    if (delimiter == ' ' && record.size() > 1 && IsSpace(text[at - 2])) record.cells.pop_back();
    begin = record.end = at + (text.substr(at - 1).starts_with("\r\n") ? 1 : 0);
    records.push_back(std::move(record));
  }
  return records;
}

bool HasStrayQuotes(std::string_view text, char delimiter) {
  if (text.find('"') == kNotFound) return false;
  text = text.substr(0, text.rfind('\n') + 1);
  const auto cells_in = [delimiter](std::string_view line) {
    return 1 + std::ranges::count(line, delimiter);
  };
  const auto cells = cells_in(text.substr(0, text.find('\n')));
  bool stray = false;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    if (cells_in(line) != cells) return false;
    for (const std::string_view given : absl::StrSplit(line, delimiter)) {
      const std::string_view cell = Trim(given);
      stray |= cell.starts_with('"') && ClosingQuote(cell, 0) != cell.size() - 1;
    }
  }
  return stray && cells > 1;
}

QuoteScan NormalizeRows(std::span<char> rows, CsvMarks marks) {
  const char delimiter = marks.delimiter;
  const std::string_view text(rows.data(), rows.size());
  const char mark = delimiter == ' ' ? kSpacesMark : delimiter;
  QuoteScan quote_scan;
  for (size_t from = 0; from < text.size();) {
    const size_t open =
        marks.quote == kNoQuote ? text.size() : std::min(text.find(marks.quote, from), text.size());
    if (delimiter == ' ') MarkSpaces(rows, from, open);
    if (open == text.size()) break;
    size_t start = open;
    while (start > from && IsPadding(text[start - 1], mark)) --start;
    from = open + 1;
    if (start > 0 && !EndsCell(text[start - 1], mark)) continue;  // Inside a cell, it is only text.

    const size_t close = ClosingQuote(text, open);
    if (close == kNotFound) break;
    std::swap(rows[start], rows[open]);
    from = close + 1;
    if (std::ranges::none_of(text.substr(open, close - open), IsBreak)) continue;
    quote_scan.last_quoted_break = close;
    const size_t next = delimiter == ' ' ? from : SkipPadding(text, from, delimiter);
    if (next < text.size() && !EndsCell(text[next], delimiter)) return {.runaway_quote = open};
  }
  return quote_scan;
}

}  // namespace muster
