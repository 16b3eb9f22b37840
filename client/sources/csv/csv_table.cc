#include "client/sources/csv/csv_table.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "absl/strings/str_replace.h"
#include "arrow/csv/parser.h"
#include "client/sources/api/cells.h"
#include "client/sources/csv/csv_layout.h"
#include "core/base/limits.h"

namespace muster {
namespace {

constexpr size_t kFirstReadBytes = size_t{1} << 20;  // Types are inferred from these rows.
constexpr size_t kReadBytes = size_t{1} << 18;       // A chunk's cells stay in the CPU's cache.
constexpr size_t kFooterBytes = size_t{1} << 14;     // Not parsed until the file's end is known.
constexpr int64_t kFooterLines = 32;
constexpr size_t kNone = std::string_view::npos;

constexpr std::string_view kQuoteAdvice = ". If quotes are only text here, set quote: none.";

std::string DelimiterName(char delimiter) {
  const std::map<char, std::string> names = {
      {',', "comma"}, {';', "semicolon"}, {'\t', "tab"}, {'|', "bar"}, {' ', "spaces"}};
  return names.contains(delimiter) ? names.at(delimiter) : std::string(1, delimiter);
}

// The Table of a CSV file, which it splits into cells with Arrow's parser.
class CsvTable : public Table {
 public:
  CsvTable(TextStream stream, const SourceSpec& spec, Notes& notes, std::optional<SheetText> made)
      : stream_(std::move(stream)), spec_(spec), notes_(notes), made_(std::move(made)) {}

  absl::Status Open() {
    description_.name = stream_.name();
    MUSTER_RETURN_IF_ERROR(FillFirstRows());
    if (text_.empty()) return Invalid(description_.name, ": there are no rows");
    layout_ = FindLayout(text_, 0, spec_, made_ ? std::optional(CsvMarks()) : std::nullopt);
    if (layout_.fields > kMaxColumns) {
      return Invalid(description_.name, ": there are ", layout_.fields, " columns; the limit is ",
                     kMaxColumns);
    }
    Describe();
    Discard(layout_.data_begin);
    MUSTER_RETURN_IF_ERROR(ParseNext());
    if (rows_.empty() && !layout_.header) return Invalid(description_.name, ": there are no rows");
    NameColumns();
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> Advance() override {
    if (std::exchange(begun_, true)) {
      description_.header_unsure = false;
      MUSTER_RETURN_IF_ERROR(ParseNext());
      MUSTER_RETURN_IF_ERROR(CheckSpareFields());
    }
    return std::ssize(rows_);
  }

  absl::Status Cells(int column, std::vector<std::string_view>& cells) override {
    AllCells(column, cells);
    if (rows_.size() == cells.size()) return absl::OkStatus();
    for (size_t row = 0; row < rows_.size(); ++row) cells[row] = cells[rows_[row]];
    cells.resize(rows_.size());
    return absl::OkStatus();
  }

  bool HasPlainNumbers(int column) const override {
    return made_ && std::cmp_less(column, made_->plain_numbers.size()) &&
           made_->plain_numbers[column];
  }

  std::string Where(int64_t row) const override { return WhereParsed(rows_[row]); }
  std::optional<double> Progress() const override { return stream_.bytes().Progress(); }

 private:
  using Ragged = std::vector<arrow::csv::InvalidRow>;

  absl::Status Fill(size_t bytes) {
    const auto before = std::ssize(text_);
    MUSTER_ASSIGN_OR_RETURN(more_, stream_.Read(bytes, text_));
    if (bare_returns_) std::replace(text_.begin() + before, text_.end(), '\r', '\n');
    // With the last line ended, whatever the parser leaves over is an open quote.
    if (!more_ && !text_.empty() && text_.back() != '\n') text_ += '\n';
    return absl::OkStatus();
  }

  // Reads past `skip_rows`, and on until there are some lines to judge by.
  absl::Status FillFirstRows() {
    MUSTER_RETURN_IF_ERROR(Fill(kFirstReadBytes));
    bare_returns_ = text_.find('\n') >= text_.size() - 1 && std::ranges::count(text_, '\r') > 1;
    if (bare_returns_) std::ranges::replace(text_, '\r', '\n');
    while (true) {
      size_t skipped = 0;
      for (int64_t line = lines_;
           line < spec_.skip_rows.value_or(0) && text_.find('\n', skipped) != kNone; ++line) {
        skipped = text_.find('\n', skipped) + 1;
      }
      Discard(skipped);
      if (!more_ || std::ranges::count(text_, '\n') > 8) return absl::OkStatus();
      if (text_.size() - (text_.rfind('\n') + 1) > kMaxRowBytes) return TooLong(text_.size());
      MUSTER_RETURN_IF_ERROR(Fill(kFirstReadBytes));
    }
  }

  void Discard(size_t bytes) {
    lines_ += std::ranges::count(std::string_view(text_).substr(0, bytes), '\n');
    text_.erase(0, bytes);
  }

  // Fills in the description, the names and the notes, while the text that the layout's records
  // point into is still there.
  void Describe() {
    description_.delimiter = layout_.delimiter;
    description_.header_unsure = !layout_.header && !spec_.header;
    const bool and_tab = layout_.delimiter == ';' && text_.substr(text_.find(';') + 1, 1) == "\t";
    description_.dialect = {
        {"format", "csv"},
        {"compression", stream_.bytes().compression()},
        {"encoding", stream_.encoding()},
        {"delimiter",
         layout_.fields == 1 ? "" : DelimiterName(layout_.delimiter) + (and_tab ? " and tab" : "")},
        {"quote", layout_.quote == kNoQuote ? "none" : ""}};
    if (made_) description_.dialect = {{"format", "xlsx"}, {"sheet", made_->sheet}};
    description_.dialect.emplace_back("header", layout_.header ? "yes" : "no");
    if (!layout_.titles.empty()) NoteSkipped(layout_.titles, "above the table", "skip_rows");
    if (layout_.units) {
      notes_.Add("units", [&] {
        return absl::StrCat(WhereOffset(layout_.units->begin), ": skipped ", Show(*layout_.units),
                            " as a second header row");
      });
    }
    if (!layout_.header) return;
    const std::string where = WhereOffset(layout_.header->begin);
    if (layout_.row_names) {
      notes_.Add("row names", [&] {
        return where +
               ": the header is one name short, so the first column was taken to have none, and is "
               "c1";
      });
    }
    if (layout_.header_doubtful && !spec_.header) {
      notes_.Add("header", [&] {
        return absl::StrCat(where, ": took ", Show(*layout_.header),
                            " for the header; if it is a row, set header: false");
      });
    }
    const std::string quote(1, layout_.quote);
    for (const std::string_view name : layout_.header->cells)
      names_.push_back(absl::StrReplaceAll(name, {{quote + quote, quote}}));
    const auto named = std::ranges::find_if_not(names_, &std::string::empty);
    if (named != names_.end())
      description_.index_columns = static_cast<int>(named - names_.begin());
  }

  std::string Show(const Record& record) const {
    std::string line = text_.substr(record.begin, record.end - record.begin);
    std::ranges::replace(line, kSpacesMark, ' ');
    return Quoted(Trim(line));
  }

  void NoteSkipped(const std::vector<Record>& records, const std::string& where,
                   std::string_view option) {
    notes_.Add(where, [&] {
      return absl::StrCat(WhereOffset(records.front().begin), ": skipped ",
                          Count(std::ssize(records), "line"), " ", where, ", from ",
                          Show(records.front()), "; if that is wrong, set ", option);
    });
  }

  // Columns at the right that have neither a name nor a value are not part of the table.
  void NameColumns() {
    names_.resize(layout_.fields);
    description_.columns = names_;
    while (spec_.header != false && description_.columns.size() > 1 &&
           description_.columns.back().empty() &&
           !FirstFilledRow(static_cast<int>(description_.columns.size()) - 1)) {
      description_.columns.pop_back();
    }
  }

  std::optional<int64_t> FirstFilledRow(int field) {
    Cells(field, scratch_).IgnoreError();
    const auto found = std::ranges::find_if_not(scratch_, &std::string_view::empty);
    return found == scratch_.end() ? std::nullopt : std::optional(found - scratch_.begin());
  }

  absl::Status CheckSpareFields() {
    for (auto field = static_cast<int>(description_.columns.size()); field < layout_.fields;
         ++field) {
      if (const std::optional<int64_t> row = FirstFilledRow(field)) {
        return Invalid(Where(*row), ": there is a value in column ", field + 1,
                       ", which has no name and was empty so far. ",
                       layout_.header ? "Give it a name." : "Set header: false to keep it.");
      }
    }
    return absl::OkStatus();
  }

  // A chunk costs time for each of its columns, so a wide table's chunk needs some dozens of rows.
  size_t ReadBytes() const { return std::max(kReadBytes, size_t{256} * layout_.fields); }

  // Parses the next chunk. It leaves `rows_` empty only at the end of the file.
  absl::Status ParseNext() {
    for (rows_.clear(); rows_.empty();) {
      const bool stuck = parser_ != nullptr && parsed_ == 0;
      Discard(std::exchange(parsed_, 0));
      if (!more_ && text_.empty()) return absl::OkStatus();
      if (stuck && !more_)
        return Invalid(WhereOffset(0), ": a quote opens in this row and never closes",
                       kQuoteAdvice);
      if (stuck && text_.size() > kMaxRowBytes + kFooterBytes) return TooLong(0);
      if (more_ && (stuck || text_.size() < ReadBytes()))
        MUSTER_RETURN_IF_ERROR(Fill(std::max(ReadBytes(), text_.size() / 4)));

      const QuoteScan quote_scan = NormalizeRows(text_, layout_.marks());
      if (quote_scan.runaway_quote) {
        return Invalid(WhereOffset(*quote_scan.runaway_quote),
                       ": a quote opens in this row, and closes in the middle of a later one",
                       kQuoteAdvice);
      }
      if (!more_ && !std::exchange(footer_cut_, true))
        MUSTER_RETURN_IF_ERROR(CutFooter(quote_scan.last_quoted_break));
      MUSTER_RETURN_IF_ERROR(Parse());
      ChooseRows();
    }
    return absl::OkStatus();
  }

  absl::Status TooLong(size_t offset) const {
    return Invalid(WhereOffset(offset), ": the row is over the limit of ", kMaxRowBytes >> 20,
                   " MiB. Is a quote left open?");
  }

  absl::Status CutFooter(size_t last_quoted_break) {
    // Where the last lines begin.
    size_t tail = text_.size();
    int64_t lines = 0;
    for (; tail > 0 && lines < spec_.skip_footer.value_or(kFooterLines); ++lines) {
      const size_t start = tail > 1 ? text_.rfind('\n', tail - 2) + 1 : 0;
      if (!spec_.skip_footer && start < last_quoted_break) break;
      tail = start;
    }
    if (spec_.skip_footer) {
      text_.resize(tail);
      if (lines == *spec_.skip_footer || !begun_) return absl::OkStatus();
      return Invalid(description_.name, ": the lines of skip_footer are over the limit of ",
                     kFooterBytes >> 10, " KiB");
    }
    std::vector<Record> last = SplitRecords(text_, tail, layout_.marks(), kFooterLines);
    if (last.empty() || last.back().end != text_.size()) return absl::OkStatus();
    const size_t footer =
        FooterSize(last, layout_, std::string_view(text_).substr(0, tail), spec_.keeps_all_rows);
    last.erase(last.begin(), last.end() - static_cast<ptrdiff_t>(footer));
    if (last.empty()) return absl::OkStatus();
    const size_t end = last.front().begin;
    std::erase_if(last, [](const Record& record) { return record.Filled() == 0; });
    if (!last.empty()) NoteSkipped(last, "below the table", "skip_footer");
    text_.resize(end);
    return absl::OkStatus();
  }

  char Mark() const { return layout_.delimiter == ' ' ? kSpacesMark : layout_.delimiter; }

  std::unique_ptr<arrow::csv::BlockParser> MakeParser(Ragged& ragged, int32_t most_rows) const {
    arrow::csv::ParseOptions options;
    options.delimiter = Mark();
    options.quoting = layout_.quote != kNoQuote;
    options.quote_char = layout_.quote;
    options.newlines_in_values = true;
    // In a table of one column, an empty line is a missing value.
    options.ignore_empty_lines = layout_.fields > 1;
    options.invalid_row_handler = [&ragged](const arrow::csv::InvalidRow& row) {
      ragged.push_back(row);
      return arrow::csv::InvalidRowResult::Skip;
    };
    return std::make_unique<arrow::csv::BlockParser>(options, layout_.fields, -1, most_rows);
  }

  absl::Status Parse() {
    // A row takes a byte for each field or more, and Arrow reserves memory by this number.
    const size_t most_rows = std::min<size_t>(most_rows_, 1 + text_.size() / layout_.fields);
    std::string_view text = text_;
    if (more_)
      text =
          text.substr(0, text.rfind('\n', text.size() - std::min(text.size(), kFooterBytes)) + 1);
    Ragged ragged;
    parser_ = MakeParser(ragged, static_cast<int32_t>(most_rows));
    uint32_t parsed = 0;
    if (const arrow::Status status = parser_->Parse(text, &parsed); !status.ok()) {
      return Invalid(WhereOffset(0), ": ", status.message());
    }
    parsed_ = parsed;
    if (parsed_ > kMaxRowBytes) MUSTER_RETURN_IF_ERROR(CheckLineLengths());
    if (FixTrailingDelimiters(ragged)) return Parse();
    for (const arrow::csv::InvalidRow& row : ragged) {
      if (Split(row).Filled() == 0) continue;
      MUSTER_RETURN_IF_ERROR(notes_.BadRow(
          [&] {
            return absl::StrCat(WhereOffset(OffsetOf(row)), ": this row has ",
                                Count(row.actual_columns, "field"), ", but the table has ",
                                layout_.fields);
          },
          begun_ || spec_.delimiter
              ? ""
              : absl::StrCat(" If the delimiter is not ", DelimiterName(layout_.delimiter),
                             ", set delimiter.")));
    }
    return absl::OkStatus();
  }

  absl::Status CheckLineLengths() const {
    for (size_t begin = 0, end = 0; begin < parsed_; begin = end + 1) {
      end = std::min(text_.find('\n', begin), parsed_);
      if (end - begin > kMaxRowBytes) return TooLong(begin);
    }
    return absl::OkStatus();
  }

  size_t OffsetOf(const arrow::csv::InvalidRow& row) const {
    return row.text.data() - text_.data();
  }

  Record Split(const arrow::csv::InvalidRow& row) const {
    const std::vector<Record> records =
        SplitRecords(text_, OffsetOf(row), {Mark(), layout_.quote}, 1);
    return records.empty() ? Record{.cells = {row.text}} : records.front();
  }

  // Whether a short row has lost a field, rather than only its trailing delimiters. Where lines end
  // in delimiters, a short line that ends in one too has lost a field. But a spreadsheet that pads
  // some rows with several delimiters leaves others bare.
  bool LacksAField(const arrow::csv::InvalidRow& row, int needed) const {
    if (row.actual_columns >= layout_.fields) return false;
    const Record record = Split(row);
    return record.Filled() > 0 && record.Width() < needed &&
           (record.size() > needed || layout_.fields == needed + 1);
  }

  // Pads or trims the rows that differ from the table's size only in trailing delimiters. Returns
  // whether there were any.
  bool FixTrailingDelimiters(const Ragged& ragged) {
    const int needed = begun_ ? static_cast<int>(description_.columns.size()) : layout_.width;
    std::string fixed_text;
    size_t copied = 0;
    for (const arrow::csv::InvalidRow& row : ragged) {
      if (row.actual_columns < needed || LacksAField(row, needed)) continue;
      std::string_view kept = row.text;
      int fields = row.actual_columns;
      for (; fields > layout_.fields; --fields) {
        while (!kept.empty() && kept.back() != Mark() && Trim(kept.substr(kept.size() - 1)).empty())
          kept.remove_suffix(1);
        if (!kept.ends_with(Mark())) break;
        kept.remove_suffix(1);
      }
      if (fields > layout_.fields) continue;
      fixed_text.append(text_, copied, OffsetOf(row) + kept.size() - copied)
          .append(layout_.fields - fields, Mark());
      copied = OffsetOf(row) + row.text.size();
    }
    if (copied > 0) text_ = fixed_text.append(text_, copied);
    return copied > 0;
  }

  void AllCells(int field, std::vector<std::string_view>& cells) const {
    cells.resize(parser_ == nullptr ? 0 : parser_->num_rows());
    if (cells.empty()) return;
    std::string_view* next = cells.data();
    // The visitor cannot fail.
    std::ignore =
        parser_->VisitColumn(field, [&](const uint8_t* bytes, uint32_t size, bool /*quoted*/) {
          *next++ = Trim({reinterpret_cast<const char*>(bytes), size});
          return arrow::Status::OK();
        });
  }

  // The parsed rows that have `expected(field)` in every field.
  template <typename Expected>
  std::vector<int> RowsOf(const Expected& expected) {
    std::vector<int> rows = rows_;
    for (int field = 0; field < layout_.fields && !rows.empty(); ++field) {
      AllCells(field, scratch_);
      const std::string_view cell = expected(field);
      std::erase_if(rows, [&](int row) { return scratch_[row] != cell; });
    }
    return rows;
  }

  void Skip(const std::vector<int>& rows, const std::string& what) {
    for (const int row : rows)
      notes_.Add(what, [&] { return absl::StrCat(WhereParsed(row), ": skipped ", what); });
    std::erase_if(rows_, [&](int row) { return std::ranges::binary_search(rows, row); });
  }

  void ChooseRows() {
    rows_.resize(parser_->num_rows());
    std::iota(rows_.begin(), rows_.end(), 0);
    if (layout_.fields > 1 && !spec_.keeps_all_rows)
      Skip(RowsOf([](int /*field*/) { return std::string_view(); }), "an empty row");
    if (!layout_.header || std::ranges::all_of(names_, IsValue)) return;
    names_.resize(layout_.fields);
    Skip(RowsOf([this](int field) -> std::string_view { return names_[field]; }),
         "a repeat of the header");
  }

  std::string WhereParsed(int row) const {
    // Blank lines and quoted line breaks make row and line numbers differ, so parse again up to the
    // row's end.
    Ragged ragged;
    uint32_t end = 0;
    const bool found = MakeParser(ragged, row + 1)->Parse(text_, &end).ok() && end > 0;
    return found ? WhereOffset(end - 1) : description_.name;
  }

  std::string WhereOffset(size_t offset) const {
    const std::string_view before = std::string_view(text_).substr(0, offset);
    return absl::StrCat(description_.name, ":", lines_ + 1 + std::ranges::count(before, '\n'));
  }

  TextStream stream_;
  const SourceSpec& spec_;
  Notes& notes_;
  std::optional<SheetText> made_;
  CsvLayout layout_;  // The text of its records is gone once Open has returned.
  std::vector<std::string> names_;
  bool bare_returns_ = false;  // Lines end in \r alone.
  bool more_ = true;
  bool begun_ = false;
  bool footer_cut_ = false;

  std::string text_;   // The file's text, from the first of the parsed rows on.
  size_t parsed_ = 0;  // The bytes of `text_` that the parsed rows take.
  int64_t lines_ = 0;  // The number of lines before `text_`.
  std::unique_ptr<arrow::csv::BlockParser> parser_;
  std::vector<int> rows_;  // Those of the parsed rows that make the chunk.
  std::vector<std::string_view> scratch_;
};

}  // namespace

TableOr OpenCsvTable(TextStream text, const SourceSpec& spec, Notes& notes,
                     std::optional<SheetText> made) {
  auto table = std::make_unique<CsvTable>(std::move(text), spec, notes, std::move(made));
  MUSTER_RETURN_IF_ERROR(table->Open());
  return table;
}

}  // namespace muster
