#include "client/sources/csv_text.h"

#include <algorithm>

#include "client/sources/cells.h"

namespace muster {
namespace {

constexpr size_t kNone = std::string_view::npos;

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
  size_t close = text.find('"', open + 1);
  while (close != kNone && text.substr(close).starts_with("\"\""))
    close = text.find('"', close + 2);
  return close;
}

// Returns where the cell that starts at `at` ends, or kNone if the text ends first.
size_t TakeCell(std::string_view text, size_t at, char delimiter, Record& record) {
  const bool quoted = text.substr(at).starts_with('"');
  size_t end = quoted ? ClosingQuote(text, at) : at;
  while (end < text.size() && !EndsCell(text[end], delimiter)) ++end;
  if (end >= text.size()) return kNone;
  std::string_view cell = Trim(text.substr(at, end - at));
  if (quoted && cell.size() > 1 && cell.ends_with('"'))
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
  return record.Width() == 1 && (first.find(": ") != kNone || first.starts_with("* ") ||
                                 first.starts_with("# ") || std::ranges::count(first, ' ') >= 4);
}

std::vector<Record> SplitRecords(std::string_view text, size_t begin, char delimiter, size_t most) {
  std::vector<Record> records;
  while (records.size() < most) {
    Record record{.begin = begin};
    size_t at = begin;
    do {
      at = TakeCell(text, SkipPadding(text, at, delimiter), delimiter, record);
      if (at == kNone) return records;
    } while (!IsBreak(text[at++]));
    if (delimiter == ' ' && record.size() > 1 && IsSpace(text[at - 2])) record.cells.pop_back();
    begin = record.end = at + (text.substr(at - 1).starts_with("\r\n") ? 1 : 0);
    records.push_back(std::move(record));
  }
  return records;
}

Tidied Tidy(std::span<char> rows, char delimiter) {
  const std::string_view text(rows.data(), rows.size());
  const char mark = delimiter == ' ' ? kSpacesMark : delimiter;
  Tidied tidied;
  for (size_t from = 0; from < text.size();) {
    const size_t open = std::min(text.find('"', from), text.size());
    if (delimiter == ' ') MarkSpaces(rows, from, open);
    if (open == text.size()) break;
    size_t start = open;
    while (start > from && IsPadding(text[start - 1], mark)) --start;
    from = open + 1;
    if (start > 0 && !EndsCell(text[start - 1], mark)) continue;  // Inside a cell, it is only text.

    const size_t close = ClosingQuote(text, open);
    if (close == kNone) break;
    std::swap(rows[start], rows[open]);
    from = close + 1;
    if (std::ranges::none_of(text.substr(open, close - open), IsBreak)) continue;
    tidied.last_quoted_break = close;
    const size_t next = delimiter == ' ' ? from : SkipPadding(text, from, delimiter);
    if (next < text.size() && !EndsCell(text[next], delimiter)) return {.runaway_quote = open};
  }
  return tidied;
}

}  // namespace muster
