#include "client/sources/csv_source.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/record_batch.h"
#include "client/sources/cells.h"
#include "client/sources/csv_file.h"

namespace muster {
namespace {

using Cells = std::span<const std::string_view>;

// How many of a column's cells are, or look like, numbers, and how many are other words.
struct Census {
  int numbers = 0;
  int with_commas = 0;
  int words = 0;

  explicit Census(Cells cells) {
    for (const std::string_view cell : cells) {
      if (IsMissing(cell)) continue;
      if (ParseNumber(cell)) {
        ++numbers;
      } else {
        ++(IsNumberWithCommas(cell) ? with_commas : words);
      }
    }
  }

  // Numbers with commas count, so that they are refused and not taken for categories.
  bool MostlyNumbers() const { return numbers + with_commas >= words; }
};

bool SpellsANumberTwoWays(Cells cells) {
  absl::flat_hash_map<double, std::string_view> spellings;
  return std::ranges::any_of(cells, [&](std::string_view cell) {
    const std::optional<double> number = ParseNumber(cell);
    return number && spellings.try_emplace(*number, cell).first->second != cell;
  });
}

// Narrows a hint down to kNumber, kText or kUnused, given the column's first values.
ColumnHint Settle(ColumnHint hint, Cells cells) {
  if (hint == ColumnHint::kNumber || hint == ColumnHint::kText || hint == ColumnHint::kUnused)
    return hint;
  const Census census(cells);
  const bool numbers =
      hint == ColumnHint::kLabels ? census.words + census.with_commas == 0 : census.MostlyNumbers();
  return numbers && (hint == ColumnHint::kInfer || !SpellsANumberTwoWays(cells))
             ? ColumnHint::kNumber
             : ColumnHint::kText;
}

// The first row is a header if, in most columns of numbers, it holds a word. With no such column,
// it is one unless its values come again further down.
bool HasHeader(const CsvFile& file) {
  int votes = 0;
  int voters = 0;
  bool recurs = false;
  for (int column = 0; column < file.columns(); ++column) {
    const std::vector<std::string_view> cells = file.Cells(column);
    const Cells rest = Cells(cells).subspan(1);
    if (IsMissing(cells.front())) continue;
    if (Census(rest).MostlyNumbers()) {
      ++voters;
      votes += Census(Cells(cells).first(1)).words;
    } else {
      recurs |= std::ranges::count(rest, cells.front()) > 0;
    }
  }
  return voters == 0 ? !recurs : 2 * votes >= voters && (file.rows() > 1 || votes == voters);
}

absl::Status FromArrow(const arrow::Status& status) {
  return status.ok() ? absl::OkStatus() : absl::ResourceExhaustedError(status.message());
}

class CsvSource : public Source {
 public:
  explicit CsvSource(SourceSpec spec) : spec_(std::move(spec)) {}

  absl::Status Open(const ColumnHints& hints) {
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> names, OpenNextFile());
    arrow::FieldVector fields;
    for (int column = 0; const std::string& name : names) {
      const std::vector<std::string_view> cells = file_->Cells(column);
      const ColumnHint hint = Settle(hints(name), Cells(cells).subspan(first_row_));
      types_.push_back(hint);
      fields.push_back(
          arrow::field(name, hint == ColumnHint::kNumber ? arrow::float64() : arrow::utf8()));
      places_.push_back(column++);
    }
    schema_ = arrow::schema(std::move(fields));
    return absl::OkStatus();
  }

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Next() override {
    while (first_row_ >= file_->rows()) {
      MUSTER_RETURN_IF_ERROR(file_->Advance());
      first_row_ = 0;
      at_first_line_ = false;
      if (file_->rows() > 0) break;
      if (next_file_ == spec_.paths.size()) {
        if (any_rows_) return nullptr;
        return Invalid(file_->name(), ": there are no rows, only a header");
      }
      MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> names, OpenNextFile());
      MUSTER_RETURN_IF_ERROR(MatchColumns(names));
    }
    arrow::ArrayVector arrays;
    for (int field = 0; field < schema_->num_fields(); ++field) {
      MUSTER_ASSIGN_OR_RETURN(arrays.emplace_back(), Convert(field));
    }
    any_rows_ = true;
    const int rows = file_->rows() - std::exchange(first_row_, file_->rows());
    return arrow::RecordBatch::Make(schema_, rows, std::move(arrays));
  }

 private:
  // Returns the file's column names.
  absl::StatusOr<std::vector<std::string>> OpenNextFile() {
    MUSTER_ASSIGN_OR_RETURN(CsvFile file,
                            CsvFile::Open(spec_.paths[next_file_++], spec_.delimiter));
    file_ = std::make_unique<CsvFile>(std::move(file));
    const bool header = spec_.header ? *spec_.header : HasHeader(*file_);
    first_row_ = header ? 1 : 0;
    at_first_line_ = !header && !spec_.header;
    std::vector<std::string> names;
    absl::flat_hash_map<std::string, int> seen;
    for (int column = 0; column < file_->columns(); ++column) {
      std::string& name = names.emplace_back(header ? file_->Cells(column).front() : "");
      if (name.empty()) name = absl::StrCat("c", column + 1);
      if (!IsUtf8(name))
        return Invalid(file_->Where(0), ": the header is not UTF-8; save the file as UTF-8");
      if (const auto [first, added] = seen.try_emplace(name, column); !added) {
        return Invalid(file_->Where(0), ": columns ", first->second + 1, " and ", column + 1,
                       " are both named \"", name, "\". Rename one, or set header: false.");
      }
    }
    return names;
  }

  absl::Status MatchColumns(const std::vector<std::string>& names) {
    for (int field = 0; field < schema_->num_fields(); ++field) {
      const std::string& name = schema_->field(field)->name();
      const auto found = std::ranges::find(names, name);
      if (found == names.end()) {
        return Invalid(file_->name(), ": there is no column \"", name, "\", which ",
                       spec_.paths.front(), " has");
      }
      places_[field] = static_cast<int>(found - names.begin());
    }
    for (const std::string& name : names) {
      if (schema_->GetFieldIndex(name) >= 0) continue;
      return Invalid(file_->name(), ": there is a column \"", name, "\", which ",
                     spec_.paths.front(), " lacks");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<arrow::Array>> Convert(int field) const {
    const std::vector<std::string_view> cells = file_->Cells(places_[field]);
    const std::string& name = schema_->field(field)->name();
    std::shared_ptr<arrow::Array> array;
    if (types_[field] == ColumnHint::kNumber) {
      arrow::DoubleBuilder numbers;
      MUSTER_RETURN_IF_ERROR(FromArrow(numbers.Reserve(file_->rows())));
      for (int row = first_row_; row < file_->rows(); ++row) {
        if (const std::optional<double> number = ParseNumber(cells[row])) {
          numbers.UnsafeAppend(*number);
        } else if (IsMissing(cells[row])) {
          numbers.UnsafeAppendNull();
        } else {
          return NotANumber(row, name, cells[row]);
        }
      }
      MUSTER_RETURN_IF_ERROR(FromArrow(numbers.Finish(&array)));
      return array;
    }
    arrow::StringBuilder words;
    for (int row = first_row_; row < file_->rows(); ++row) {
      const bool missing = types_[field] == ColumnHint::kUnused || IsMissing(cells[row]);
      if (!missing && !IsUtf8(cells[row])) {
        return Invalid(file_->Where(row), ": column \"", name,
                       "\" is not UTF-8 here; save the file as UTF-8");
      }
      MUSTER_RETURN_IF_ERROR(FromArrow(missing ? words.AppendNull() : words.Append(cells[row])));
    }
    MUSTER_RETURN_IF_ERROR(FromArrow(words.Finish(&array)));
    return array;
  }

  absl::Status NotANumber(int row, const std::string& column, std::string_view cell) const {
    constexpr size_t kMostShown = 60;
    const char* advice =
        "Fix the row. If the column holds labels, list it in data.categorical, or the target's "
        "labels in data.classes.";
    if (IsNumberWithCommas(cell)) advice = "Write numbers with a decimal point and no commas.";
    if (at_first_line_ && row == 0) advice = "Fix the row, or if it is a header, set header: true.";
    return Invalid(file_->Where(row), ": column \"", column,
                   "\" holds numbers, but this row has \"", cell.substr(0, kMostShown),
                   cell.size() > kMostShown ? "..." : "", "\". ", advice);
  }

  const SourceSpec spec_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<ColumnHint> types_;  // For each field: kNumber, kText or kUnused.
  std::vector<int> places_;        // For each field, its column in the current file.
  size_t next_file_ = 0;
  std::unique_ptr<CsvFile> file_;
  int first_row_ = 0;           // Of the file's current rows, the first still to be given out.
  bool at_first_line_ = false;  // Row 0 is the file's first, and was only guessed to be data.
  bool any_rows_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenCsvSource(const SourceSpec& spec,
                                                      const ColumnHints& hints) {
  auto source = std::make_unique<CsvSource>(spec);
  MUSTER_RETURN_IF_ERROR(source->Open(hints));
  return source;
}

}  // namespace muster
