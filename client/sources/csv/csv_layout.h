#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/sources/api/source_spec.h"
#include "client/sources/csv/csv_text.h"

// CSV sniffing: finds a file's delimiter, header and footer from its first and last rows.
// docs/sources.md gives the rules.
namespace muster {

inline constexpr size_t kSampledRecords = 100;

// How a CSV file is delimited, and what lies above its data.
struct CsvLayout {
  char delimiter = ',';
  char quote = '"';
  int fields = 1;            // The number of fields in most rows.
  int width = 1;             // `fields`, less those at the end that have no name and no value.
  std::vector<bool> valued;  // For each field, whether it mostly holds numbers, dates or lists.
  Records titles;
  std::optional<Record> header;
  // Whether the header was one name short, and has been given an empty first cell.
  bool row_names = false;
  bool header_doubtful = false;  // Whether the header has numbers for names.
  std::optional<Record> units;   // A second header row.
  size_t data_begin = 0;

  CsvMarks marks() const { return {delimiter, quote}; }
};

// Returns the commonest number of cells above one, the earliest if they tie, and the share of rows
// that have it.
std::pair<int, double> UsualSize(const Records& records);

char FindDelimiter(std::string_view text, size_t begin, char quote);

// Finds the layout of a file that starts with `text`, whose table begins no earlier than `begin`.
// The layout's records point into `text`. The delimiter and quote are detected unless `known`.
CsvLayout FindLayout(std::string_view text, size_t begin, const SourceSpec& spec,
                     std::optional<CsvMarks> known);

// How many of a file's `last` records are not part of the table: notes, totals and blank lines.
// `before` is some of the text above them. With `all_rows`, whatever has a row's shape is a row.
size_t FooterSize(const Records& last, const CsvLayout& layout, std::string_view before,
                  bool all_rows);

}  // namespace muster
