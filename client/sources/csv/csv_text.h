#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// A small CSV tokenizer, for where Arrow's parser cannot be used: before the delimiter is known,
// and for dialects that Arrow does not know. A delimiter of ' ' stands for any run of spaces and
// tabs.
namespace muster {

// A CSV dialect's delimiter and quote.
struct CsvMarks {
  char delimiter = ',';
  char quote = '"';  // Or kNoQuote.
};

// One row of a file, which may be several lines. Its offsets and cells refer to the file's text.
struct Record {
  size_t begin = 0;
  size_t end = 0;                       // After its line break.
  std::vector<std::string_view> cells;  // Trimmed and unquoted. A doubled quote stays doubled.

  int size() const { return static_cast<int>(cells.size()); }
  // The number of cells that are not empty.
  int Filled() const;
  // The number of cells up to the last that is not empty.
  int Width() const;
};

using Records = std::vector<Record>;

inline bool IsBlank(const Record& record) { return record.Filled() == 0; }
// Whether `record` is one cell that reads like a title or a note, such as "Source: the census".
bool IsProse(const Record& record);

// Splits up to `most` whole records from `text`, starting at the offset `begin`.
std::vector<Record> SplitRecords(std::string_view text, size_t begin, CsvMarks marks, size_t most);

// Whether quotes are only text: some cell opens with one but does not end where that closes, which
// no writer of quoted cells does, and all lines have the same number of cells.
bool HasStrayQuotes(std::string_view text, char delimiter);

// The delimiter that NormalizeRows puts in a run of spaces.
inline constexpr char kSpacesMark = '\x1F';

// What NormalizeRows has found out about quoted line breaks.
struct QuoteScan {
  // Arrow lets a field go on after its closing quote, so two stray quotes would swallow the rows
  // between them. This is the offset of the first quote of such a pair.
  std::optional<size_t> runaway_quote;
  // The end of the last quoted cell that holds a line break. Every later line break ends a row.
  size_t last_quoted_break = 0;
};

// Rewrites rows in place so that Arrow splits them as SplitRecords does: a quote moves ahead of the
// padding before it, and a run of spaces that is a delimiter gets a kSpacesMark. The last row may
// be cut short, and be normalized again once it is whole.
QuoteScan NormalizeRows(std::span<char> rows, CsvMarks marks);

}  // namespace muster
