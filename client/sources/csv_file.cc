#include "client/sources/csv_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "arrow/csv/parser.h"
#include "client/sources/source.h"
#include "core/wording.h"

namespace muster {
namespace {

constexpr size_t kReadBytes = size_t{1} << 20;
constexpr size_t kMaxRowBytes = size_t{8} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool IsBlank(std::string_view text) { return absl::StripAsciiWhitespace(text).empty(); }

// Skips blank lines, and stops at a ragged row, which it leaves in `ragged`.
arrow::csv::ParseOptions Dialect(char delimiter, std::optional<arrow::csv::InvalidRow>& ragged) {
  arrow::csv::ParseOptions options;
  options.delimiter = delimiter;
  options.newlines_in_values = true;
  options.invalid_row_handler = [&ragged](const arrow::csv::InvalidRow& row) {
    if (IsBlank(row.text)) return arrow::csv::InvalidRowResult::Skip;
    ragged.emplace(row);
    return arrow::csv::InvalidRowResult::Error;
  };
  return options;
}

// The delimiter that cuts most of the first rows into the same number of columns. A comma comes
// last because it also occurs inside numbers and prose.
char DetectDelimiter(std::string_view text) {
  constexpr int kRows = 20;
  char best = ',';
  int most_rows = 0;
  for (const char delimiter : {';', '\t', '|', ','}) {
    std::optional<arrow::csv::InvalidRow> ragged;
    arrow::csv::BlockParser parser(Dialect(delimiter, ragged), -1, /*first_row=*/1, kRows);
    uint32_t parsed = 0;
    const bool whole = parser.Parse(text, &parsed).ok();
    const int rows = whole ? kRows : parser.num_rows();
    if (parser.num_cols() > 1 && rows > most_rows) {
      best = delimiter;
      most_rows = rows;
    }
  }
  return best;
}

// Arrow lets a field go on after its closing quote, so two stray quotes would swallow the rows
// between them. Returns the offset of a quote that opens such a field, if `rows` has one.
std::optional<size_t> FindRunawayQuote(std::string_view rows, char delimiter) {
  constexpr size_t kNone = std::string_view::npos;
  const auto is_edge = [delimiter](char byte) {
    return byte == delimiter || byte == '\n' || byte == '\r';
  };
  for (size_t open = rows.find('"'); open != kNone; open = rows.find('"', open + 1)) {
    if (open > 0 && !is_edge(rows[open - 1])) continue;  // Inside a field, a quote is only text.
    size_t close = rows.find('"', open + 1);
    while (close != kNone && rows.substr(close).starts_with("\"\""))
      close = rows.find('"', close + 2);
    if (close == kNone) return open;
    const size_t next = rows.find_first_not_of(' ', close + 1);
    if (next != kNone && !is_edge(rows[next]) &&
        rows.substr(open, close - open).find_first_of("\r\n") != kNone) {
      return open;
    }
    open = close;
  }
  return std::nullopt;
}

absl::Status CheckIsText(std::string_view start) {
  using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)
  static constexpr std::array<std::pair<std::string_view, const char*>, 7> kSignatures = {{
      {"\x1F\x8B"sv, "is compressed with gzip; pipe it in with zcat, and give the source as \"-\""},
      {"\x28\xB5\x2F\xFD"sv, "is compressed with zstd; pipe it in with zstdcat"},
      {"PK\x03\x04"sv, "is a zip archive or a workbook; save it as CSV"},
      {"PAR1\x15"sv, "is Parquet; save it as CSV"},
      {"SQLite format 3\0"sv, "is a SQLite database; pipe a query in with sqlite3 -csv -header"},
      {"\xFF\xFE"sv, "is UTF-16; save it as UTF-8"},
      {"\xFE\xFF"sv, "is UTF-16; save it as UTF-8"},
  }};
  for (const auto& [signature, advice] : kSignatures) {
    if (start.starts_with(signature)) return Invalid("it ", advice);
  }
  if (start.substr(0, 4096).find('\0') == std::string_view::npos) return absl::OkStatus();
  return Invalid("it holds NUL bytes, so it is not UTF-8 text");
}

absl::StatusOr<File> OpenInput(const std::string& path) {
  if (path != kStandardInput) return File::Open(path, O_RDONLY);
  if (isatty(STDIN_FILENO) != 0) {
    return Invalid("the source \"-\" is standard input, which is a terminal; pipe the rows in");
  }
  return File(dup(STDIN_FILENO), "<stdin>");
}

}  // namespace

CsvFile::CsvFile(File file) : file_(std::move(file)) {}
CsvFile::CsvFile(CsvFile&& other) noexcept = default;
CsvFile& CsvFile::operator=(CsvFile&& other) noexcept = default;
CsvFile::~CsvFile() = default;

absl::StatusOr<CsvFile> CsvFile::Open(const std::string& path, std::optional<char> delimiter) {
  MUSTER_ASSIGN_OR_RETURN(File file, OpenInput(path));
  CsvFile csv(std::move(file));
  MUSTER_RETURN_IF_ERROR(csv.Fill());
  std::string& text = csv.text_;
  MUSTER_RETURN_IF_ERROR(At(csv.name(), CheckIsText(text)));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (std::ranges::count(text, '\n') <= 1 && std::ranges::count(text, '\r') > 1)
    csv.newline_ = '\r';

  // The first row fixes the number of columns, so it must not be a line of spaces.
  const size_t first_line = text.find_last_of("\r\n", text.find_first_not_of(" \t\r\n")) + 1;
  csv.parsed_ = first_line;
  csv.delimiter_ =
      delimiter ? *delimiter : DetectDelimiter(std::string_view(text).substr(first_line));
  MUSTER_RETURN_IF_ERROR(csv.Advance());
  if (csv.rows() == 0) return Invalid(csv.name(), ": there are no rows");
  return csv;
}

absl::Status CsvFile::Fill() {
  MUSTER_ASSIGN_OR_RETURN(const size_t got, file_.Read(kReadBytes, text_));
  ended_ = got < kReadBytes;
  // With the last line ended, whatever the parser leaves over is an open quote.
  if (ended_ && !text_.empty() && text_.back() != '\n') text_ += '\n';
  return absl::OkStatus();
}

absl::Status CsvFile::Advance() {
  while (true) {
    lines_ += std::ranges::count(std::string_view(text_).substr(0, parsed_), newline_);
    text_.erase(0, parsed_);
    MUSTER_RETURN_IF_ERROR(Parse());
    if (rows() > 0 || (ended_ && text_.empty())) return absl::OkStatus();
    if (parsed_ > 0) continue;  // Blank lines.
    if (ended_) return Invalid(WhereOffset(0), ": a quote opens in this row and never closes");
    if (text_.size() > kMaxRowBytes) {
      return Invalid(WhereOffset(0), ": the row is over ", kMaxRowBytes >> 20,
                     " MiB long. Is a quote left open?");
    }
    MUSTER_RETURN_IF_ERROR(Fill());
  }
}

absl::Status CsvFile::Parse() {
  std::optional<arrow::csv::InvalidRow> ragged;
  parser_ = std::make_unique<arrow::csv::BlockParser>(Dialect(delimiter_, ragged), columns_);
  uint32_t parsed = 0;
  const arrow::Status status = parser_->Parse(text_, &parsed);
  parsed_ = parsed;
  if (ragged) {
    return Invalid(WhereOffset(ragged->text.data() - text_.data()), ": this row has ",
                   Count(ragged->actual_columns, "field"), ", but the first has ",
                   ragged->expected_columns, ". Fix or remove the row that is wrong.");
  }
  // Arrow also fails when the first row is not whole yet, which Advance sees as no progress.
  if (!status.ok() && columns_ > 0) return Invalid(WhereOffset(0), ": ", status.message());
  if (const auto quote = FindRunawayQuote(std::string_view(text_).substr(0, parsed_), delimiter_)) {
    return Invalid(WhereOffset(*quote),
                   ": a quote opens in this row, and closes in the middle of a later one");
  }
  if (rows() > 0) columns_ = parser_->num_cols();
  return absl::OkStatus();
}

int CsvFile::rows() const { return parser_->num_rows(); }

std::vector<std::string_view> CsvFile::Cells(int column) const {
  std::vector<std::string_view> cells;
  cells.reserve(rows());
  // The visitor cannot fail.
  std::ignore =
      parser_->VisitColumn(column, [&](const uint8_t* bytes, uint32_t size, bool /*quoted*/) {
        cells.push_back(absl::StripAsciiWhitespace({reinterpret_cast<const char*>(bytes), size}));
        return arrow::Status::OK();
      });
  return cells;
}

std::string CsvFile::Where(int row) const {
  // Blank lines and quoted line breaks part rows from lines, so parse again up to the row's end.
  std::optional<arrow::csv::InvalidRow> ragged;
  arrow::csv::BlockParser parser(Dialect(delimiter_, ragged), columns_, -1, row + 1);
  uint32_t end = 0;
  return parser.Parse(text_, &end).ok() && end > 0 ? WhereOffset(end - 1) : name();
}

std::string CsvFile::WhereOffset(size_t offset) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  return absl::StrCat(name(), ":", lines_ + 1 + std::ranges::count(before, newline_));
}

}  // namespace muster
