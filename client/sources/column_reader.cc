#include "client/sources/column_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/limits.h"
#include "core/data/schema.h"

namespace muster {
namespace {

ColumnType TypeOf(ColumnHint hint) {
  if (hint == ColumnHint::kNumber) return ColumnType::kNumber;
  if (hint == ColumnHint::kText) return ColumnType::kText;
  if (hint == ColumnHint::kImage) return ColumnType::kImage;
  return hint == ColumnHint::kTime ? ColumnType::kTime : ColumnType::kNone;
}

bool IsEmptyList(std::string_view cell) { return cell == "[]" || cell == "{}"; }

// An empty list does not show its column's width, but if there is nothing else it shows the type.
void LeaveOutEmptyLists(std::vector<std::string_view>& cells, Column& column) {
  if (std::erase_if(cells, IsEmptyList) > 0 && cells.empty()) column.type = ColumnType::kList;
}

bool IsLetters(std::string_view cell) { return std::ranges::all_of(cell, absl::ascii_isalpha); }

bool IsZeroLed(std::string_view cell) {
  return cell.size() > 1 && cell.front() == '0' && std::ranges::all_of(cell, absl::ascii_isdigit);
}

// How many of a sample of a column's cells hold each type of value.
struct TypeCounts {
  // The size of the sample, which is spread over the chunk.
  static constexpr size_t kMostCells = 512;

  int64_t numbers = 0;
  int64_t dates = 0;
  int64_t lists = 0;
  int64_t words = 0;
  absl::flat_hash_set<std::string_view> distinct_words;
  std::vector<double> first_list;
  std::string_view zero_led;

  TypeCounts(CellSpan cells, const Conventions& conventions) {
    std::vector<double> list;
    for (size_t row = 0; row < cells.size(); row += 1 + cells.size() / kMostCells) {
      const std::string_view cell = cells[row];
      list.clear();
      if (IsMissingValue(cell)) continue;
      const bool formatted = conventions.FitsDateFormat(cell);
      if (!formatted && IsNumber(cell)) {
        ++numbers;
        if (cell.size() > 2 && IsZeroLed(cell)) zero_led = cell;
      } else if (ParseList(cell, list)) {
        if (lists++ == 0) first_list = list;
      } else if (formatted || IsValue(cell)) {
        ++dates;
      } else {
        ++words;
        distinct_words.insert(cell);
      }
    }
  }

  // The column's type. A few stray words do not make it text, so that their rows are refused.
  ColumnType Type() const {
    const int64_t most = std::max({numbers, dates, lists});
    const bool codes = distinct_words.size() >= 10 && 10 * words >= most;
    if (most == 0 || most < words || codes) return ColumnType::kText;
    if (most == numbers) return ColumnType::kNumber;
    return most == dates ? ColumnType::kTime : ColumnType::kList;
  }
};

}  // namespace

ColumnReader::ColumnReader(std::string name, ColumnHint hint, Shared& shared)
    : column_{std::move(name), TypeOf(hint)}, hint_(hint), shared_(shared) {
  for (const std::string& spelling : shared.spec.missing.value_or(std::vector<std::string>())) {
    if (const auto number = ParseNumber(spelling, shared.spec.decimal.value_or('.')))
      missing_numbers_.push_back(*number);
  }
  if (const std::optional<SourceSpec::Offsets>& asked = shared.spec.offsets) {
    wants_offsets_ = asked->time.empty() ? std::ranges::count(asked->others, column_.name) == 0
                                         : asked->time == column_.name;
  }
}

void ColumnReader::Begin(Table& table, int place) {
  table_ = &table;
  place_ = place;
  decimal_.reset();
  order_.reset();
  if (column_.type == ColumnType::kNumber) table.KeepCounts(place);
}

bool ColumnReader::IsMissing(std::string_view cell, bool in_text) const {
  const auto& listed = shared_.spec.missing;
  if (cell.empty() || (listed && std::ranges::find(*listed, cell) != listed->end())) return true;
  if (!in_text) return IsMissingValue(cell);
  if (!early_gaps_.empty() && early_gaps_.contains(cell)) return true;
  // A format that has nulls needs no spellings for them.
  return IsMissingText(cell) && !listed && table_->DeclaredType(place_) != ColumnType::kText;
}

absl::Status ColumnReader::Read(ColumnValues& out) {
  if (!used()) return absl::OkStatus();
  offsets_.clear();
  out.ends.clear();
  const ColumnType declared = table_->DeclaredType(place_);
  if (hint_ == ColumnHint::kIfTime && declared != ColumnType::kNone &&
      declared != ColumnType::kText && declared != ColumnType::kTime) {
    hint_ = ColumnHint::kUnused;
    return absl::OkStatus();
  }
  if (column_.type == ColumnType::kImage || (column_.type == ColumnType::kNone && !HoldsLabels())) {
    MUSTER_ASSIGN_OR_RETURN(const bool read, ReadImages(out));
    if (read) return absl::OkStatus();
  }
  const bool as_written = HoldsLabels() || column_.type == ColumnType::kText;
  const bool quick =
      declared == ColumnType::kList ||
      (declared != ColumnType::kNone && declared != ColumnType::kText && !as_written);
  if (hint_ == ColumnHint::kRagged && declared == ColumnType::kList) {
    MUSTER_RETURN_IF_ERROR(ReadDeclaredRagged(out));
  } else {
    MUSTER_RETURN_IF_ERROR(quick ? ReadDeclared(declared, out.numbers) : ReadCells(out));
  }
  for (const double missing : missing_numbers_)
    std::ranges::replace(out.numbers, missing, kMissingNumber);
  return absl::OkStatus();
}

absl::Status ColumnReader::ReadCells(ColumnValues& out) {
  MUSTER_RETURN_IF_ERROR(table_->Cells(place_, cells_));
  if (column_.type == ColumnType::kNone || lone_word_) MUSTER_RETURN_IF_ERROR(DecideType());
  if (column_.type == ColumnType::kNone) return absl::OkStatus();
  if (column_.type == ColumnType::kText) return ReadTexts(out.texts);
  if (column_.type == ColumnType::kTime) return ReadTimes(out.numbers);
  if (column_.type == ColumnType::kList)
    return hint_ == ColumnHint::kRagged ? ReadRagged(out) : ReadLists(out.numbers);
  MUSTER_RETURN_IF_ERROR(ReadNumbers(out.numbers));
  return HoldsLabels() ? CheckLabels(out.numbers) : absl::OkStatus();
}

absl::Status ColumnReader::LeaveInDoubt(const absl::Status& doubt, std::vector<double>& numbers) {
  if (!shared_.spec.allows_doubt) return doubt;
  shared_.notes.Add("doubt " + column_.name, [&] { return std::string(doubt.message()); });
  hint_ = ColumnHint::kUnused;
  doubtful_ = true;
  numbers.clear();
  return absl::OkStatus();
}

absl::Status ColumnReader::DecideType() {
  constexpr size_t kFewValues = 5;
  std::vector<std::string_view> present;
  std::ranges::copy_if(cells_, std::back_inserter(present), [this](std::string_view cell) {
    return !IsMissing(cell, /*in_text=*/true);
  });
  if (hint_ == ColumnHint::kRagged) LeaveOutEmptyLists(present, column_);
  if (present.empty()) return absl::OkStatus();
  const bool declared_text = table_->DeclaredType(place_) == ColumnType::kText;
  if (!std::ranges::all_of(present, IsMissingValue)) {
    std::erase_if(present, IsMissingValue);
  } else if (column_.type == ColumnType::kNone && !declared_text && !HoldsLabels() &&
             std::ranges::none_of(present, IsLetters)) {
    early_gaps_.insert(present.begin(), present.end());  // Such as "-", which tells no type.
    return absl::OkStatus();
  }
  const TypeCounts type_counts(present, shared_.conventions);
  ColumnType type = type_counts.Type();
  if (declared_text && (type == ColumnType::kNumber || type_counts.words > 0))
    type = ColumnType::kText;
  if (HoldsLabels() && (type != ColumnType::kNumber || !AreNumericLabels()))
    type = ColumnType::kText;
  if (hint_ == ColumnHint::kIfTime && type != ColumnType::kTime) {
    hint_ = ColumnHint::kUnused;
    return absl::OkStatus();
  }
  if (const std::optional<std::string> lone = std::exchange(lone_word_, std::nullopt)) {
    if (type == ColumnType::kText) return absl::OkStatus();
    return Invalid(
        table_->description().name, ": column \"", column_.name, "\" holds ", Contents(type),
        ", but before them it has ", Quoted(*lone),
        ". If that marks a gap, list it in missing; if the column holds labels, set text: [\"",
        column_.name, "\"].");
  }
  column_.type = type;
  if (type == ColumnType::kList) column_.width = static_cast<int>(type_counts.first_list.size());
  if (HoldsLabels() || declared_text) return absl::OkStatus();

  if (type == ColumnType::kText && present.size() < kFewValues && cells_.size() > 100 * kFewValues)
    lone_word_ = present.front();
  const auto note = [&](const auto&... parts) {
    shared_.notes.Add("type " + column_.name, [&] {
      return absl::StrCat("column \"", column_.name, "\" was read as ", parts...);
    });
  };
  if (type == ColumnType::kNumber && !type_counts.zero_led.empty()) {
    note("numbers, though ", Quoted(type_counts.zero_led),
         " begins with a zero. If it holds codes, list it in data.categorical.");
  } else if (type == ColumnType::kText && type_counts.numbers >= 10 &&
             type_counts.distinct_words.size() == 1) {
    note("text, because it mostly has ", Quoted(*type_counts.distinct_words.begin()),
         " among its numbers. If that marks a gap, list it in missing.");
  }
  return absl::OkStatus();
}

// Records a label's spelling, and returns whether it can be read as `number` without losing its
// spelling or merging with another label.
bool ColumnReader::IsUnambiguousLabel(double number, std::string_view cell) {
  if (std::abs(number) >= 0x1p53 || !UnitOf(cell).empty() ||
      (hint_ == ColumnHint::kClasses && IsZeroLed(cell)))
    return false;
  if (cell.ends_with(".0") || cell.ends_with(",0"))
    cell.remove_suffix(2);                              // As pandas writes integers with gaps.
  if (spellings_.size() > kMaxCategories) return true;  // The coordinator refuses so many.
  const std::string& first = spellings_.try_emplace(number, cell).first->second;
  return std::ranges::equal(first, cell, [](char a, char b) {
    return a == b || (a == ',' && b == '.') || (a == '.' && b == ',');
  });
}

bool ColumnReader::AreNumericLabels() {
  return std::ranges::all_of(cells_, [&](std::string_view cell) {
    if (IsMissing(cell, /*in_text=*/true)) return true;
    std::optional<double> number = ParseNumber(cell, '.');
    if (!number) number = ParseNumber(cell, ',');
    return number ? IsUnambiguousLabel(*number, cell) : hint_ == ColumnHint::kClasses;
  });
}

absl::Status ColumnReader::CheckLabels(std::span<const double> numbers) {
  for (size_t row = 0; row < numbers.size(); ++row) {
    if (std::isnan(numbers[row]) || IsUnambiguousLabel(numbers[row], cells_[row])) continue;
    return Invalid(
        table_->Where(static_cast<int64_t>(row)), ": column \"", column_.name,
        "\" has held numbers so far, but as a number ", Quoted(cells_[row]),
        " would lose its spelling, or could not be told from another label. Set text: [\"",
        column_.name, "\"].");
  }
  return absl::OkStatus();
}

absl::Status ColumnReader::ReadDeclared(ColumnType type, std::vector<double>& numbers) {
  MUSTER_ASSIGN_OR_RETURN(const int width, table_->Numbers(place_, numbers));
  if (std::ranges::all_of(numbers, [](double number) { return std::isnan(number); }) &&
      column_.type != ColumnType::kText) {
    numbers.assign(column_.type == ColumnType::kNone ? 0 : shared_.bad_rows.size() * column_.width,
                   kMissingNumber);
    return absl::OkStatus();
  }
  if (column_.type == ColumnType::kNone) column_ = {column_.name, type, width};
  if (column_.type == type && column_.width == width) {
    return wants_offsets_ && type == ColumnType::kTime ? table_->Offsets(place_, numbers, offsets_)
                                                       : absl::OkStatus();
  }
  const auto contents = [](ColumnType of, int count) {
    return absl::StrCat(Contents(of),
                        of == ColumnType::kList ? " of " + Count(count, "number") : "");
  };
  return Invalid(table_->Where(0), ": from here on column \"", column_.name, "\" holds ",
                 contents(type, width), ", but it must hold ",
                 contents(column_.type, column_.width), ", as it does elsewhere");
}

absl::Status ColumnReader::ReadNumbers(std::vector<double>& numbers) {
  numbers.resize(cells_.size());
  bool asked = false;
  if (table_->HasPlainNumbers(place_)) decimal_ = '.';
  for (size_t row = 0; row < cells_.size(); ++row) {
    row += ParsePlainNumbers(CellSpan(cells_).subspan(row), decimal_, &numbers[row]);
    if (row == cells_.size()) break;
    if (!decimal_ && cells_[row].find_first_of(".,") != std::string_view::npos &&
        !std::exchange(asked, true)) {
      const auto mark = shared_.conventions.DecimalMark(*table_, place_, cells_);
      if (!mark.ok()) return LeaveInDoubt(mark.status(), numbers);
      decimal_ = *mark;
      if (decimal_) convention_ = decimal_ == ',';
    }
    MUSTER_RETURN_IF_ERROR(ReadOddNumber(row, numbers[row]));
  }
  return absl::OkStatus();
}

// Parses a cell that is not just digits and the decimal mark.
absl::Status ColumnReader::ReadOddNumber(size_t row, double& value) {
  std::optional<double> number = ParseNumber(cells_[row], decimal_.value_or('.'));
  // Python sends booleans as numbers, so a model may have been trained on them as 0 and 1.
  if (const std::string_view word = PlainBoolean(cells_[row]);
      !number && hint_ == ColumnHint::kNumber &&
      table_->DeclaredType(place_) == ColumnType::kText && (word == "true" || word == "false")) {
    number = word == "true" ? 1 : 0;
  }
  if (const std::string_view unit = number ? UnitOf(cells_[row]) : ""; !unit.empty()) {
    if (!unit_.empty() && unit != unit_) {
      return Invalid(table_->Where(static_cast<int64_t>(row)), ": column \"", column_.name,
                     "\" has amounts in both ", unit_, " and ", unit,
                     ". Convert them to one, or set text: [\"", column_.name, "\"].");
    }
    unit_ = unit;
  }
  value = number.value_or(kMissingNumber);
  return number ? absl::OkStatus() : HandleMismatch(row);
}

absl::Status ColumnReader::ReadTimes(std::vector<double>& numbers) {
  if (!order_) {
    const auto order = shared_.conventions.OrderOfDates(*table_, place_, cells_);
    if (!order.ok()) return LeaveInDoubt(order.status(), numbers);
    order_ = *order;
    if (order_) convention_ = order_ == DayOrder::kDayFirst;
  }
  numbers.assign(cells_.size(), kMissingNumber);
  for (size_t row = 0; row < cells_.size(); ++row) {
    if (IsMissing(cells_[row], /*in_text=*/true)) continue;
    const std::optional<Date> date =
        shared_.conventions.ReadDate(cells_[row], order_.value_or(DayOrder::kDayFirst));
    if (!date) {
      MUSTER_RETURN_IF_ERROR(HandleMismatch(row));
      continue;
    }
    numbers[row] = static_cast<double>(date->micros) / kMicrosPerSecond;
    if (wants_offsets_ && date->offset) {
      offsets_.resize(cells_.size());
      offsets_[row] = *date->offset;
    }
    if (!date->short_year || std::exchange(noted_short_year_, true)) continue;
    shared_.notes.Add("years " + column_.name, [&] {
      return absl::StrCat("column \"", column_.name,
                          "\" has years of two digits, which are taken as 1969 to 2068: ",
                          Quoted(cells_[row]), " is ", DateText(numbers[row]));
    });
  }
  return absl::OkStatus();
}

absl::Status ColumnReader::ReadLists(std::vector<double>& numbers) {
  if (column_.width > kMaxRowValues) {
    return Invalid(table_->Where(0), ": column \"", column_.name, "\" has a list of ",
                   column_.width, " numbers; the limit is ", kMaxRowValues);
  }
  numbers.clear();
  for (size_t row = 0; row < cells_.size(); ++row) {
    const size_t end = (row + 1) * column_.width;
    if (ParseList(cells_[row], numbers) && numbers.size() == end) continue;
    numbers.resize(row * column_.width);
    numbers.resize(end, kMissingNumber);
    if (!IsEmptyList(cells_[row])) MUSTER_RETURN_IF_ERROR(HandleMismatch(row));
  }
  return absl::OkStatus();
}

absl::Status ColumnReader::ReadRagged(ColumnValues& out) {
  out.numbers.clear();
  for (size_t row = 0; row < cells_.size(); ++row) {
    const size_t begin = out.numbers.size();
    if (!ParseList(cells_[row], out.numbers) && !IsEmptyList(cells_[row])) {
      out.numbers.resize(begin);
      out.numbers.resize(begin + column_.width, kMissingNumber);
      MUSTER_RETURN_IF_ERROR(HandleMismatch(row));
    }
    out.ends.push_back(std::ssize(out.numbers));
  }
  return absl::OkStatus();
}

absl::Status ColumnReader::ReadDeclaredRagged(ColumnValues& out) {
  if (column_.type == ColumnType::kNone) {
    MUSTER_RETURN_IF_ERROR(table_->RaggedLists(place_, 0, out.numbers, out.ends));
    const auto first = std::ranges::upper_bound(out.ends, 0);
    column_ = {column_.name, ColumnType::kList,
               first == out.ends.end() ? 1 : static_cast<int>(*first)};
  }
  if (column_.type != ColumnType::kList)
    return ReadDeclared(ColumnType::kList, out.numbers);  // It says what is wrong.
  return table_->RaggedLists(place_, column_.width, out.numbers, out.ends);
}

absl::StatusOr<bool> ColumnReader::ReadImages(ColumnValues& out) {
  const absl::Status read = table_->Images(place_, cells_);
  const bool declared = table_->DeclaredType(place_) == ColumnType::kImage;
  if (column_.type == ColumnType::kNone &&
      (!read.ok() || std::ranges::none_of(cells_, LooksLikeImage))) {
    if (!declared) return false;
    if (shared_.spec.allows_doubt) {
      MUSTER_RETURN_IF_ERROR(
          LeaveInDoubt(Invalid("column \"", column_.name,
                               "\" holds files that are not JPEG, PNG or WebP images"),
                       out.numbers));
      return true;
    }
  }
  if (absl::IsUnimplemented(read)) {
    return Invalid(table_->description().name, ": column \"", column_.name,
                   "\" must hold the bytes of image files. For the files of a folder, give the "
                   "source as {images: FOLDER}.");
  }
  MUSTER_RETURN_IF_ERROR(read);
  column_.type = ColumnType::kImage;
  out.texts = cells_;
  out.image_sizes.clear();
  for (size_t row = 0; const absl::StatusOr<ImageSize>& size : CheckImages(cells_)) {
    out.image_sizes.push_back(size.value_or(ImageSize()));
    if (!size.ok() || cells_[row].empty()) {
      MUSTER_RETURN_IF_ERROR(BadRow(
          row,
          [&] {
            return std::string(size.ok() ? "is empty, or cannot be read" : size.status().message());
          },
          ""));
    }
    ++row;
  }
  return true;
}

absl::Status ColumnReader::ReadTexts(std::vector<std::string_view>& texts) {
  texts = cells_;
  composed_.clear();
  for (size_t row = 0; row < texts.size(); ++row) {
    std::string_view& text = texts[row];
    if (IsMissing(text, /*in_text=*/true)) text = {};
    text = PlainBoolean(text);
    if (IsAscii(text)) continue;
    if (IsUtf8(text)) {
      text = composed_.emplace_back(ToNfc(text));
    } else {
      MUSTER_RETURN_IF_ERROR(BadRow(
          row, [] { return std::string("is not UTF-8 here"); },
          " If the file is in another encoding, set encoding."));
    }
  }
  return absl::OkStatus();
}

absl::Status ColumnReader::HandleMismatch(size_t row) {
  if (IsMissing(cells_[row], /*in_text=*/false)) return absl::OkStatus();
  std::string advice = absl::StrCat(
      " If it marks a gap, list it in missing; if the column holds labels, set text: [\"",
      column_.name, "\"].");
  if (column_.type == ColumnType::kTime)
    advice = " If the dates have a form of their own, set date_format.";
  if (column_.type == ColumnType::kNumber && IsNumber(cells_[row])) {
    advice =
        absl::StrCat(" The column's decimal mark is \"", std::string(1, decimal_.value_or('.')),
                     "\"; if that is wrong, set decimal.");
  }
  if (std::vector<double> list; column_.type == ColumnType::kList && ParseList(cells_[row], list))
    advice = kRaggedAdvice;
  if (row == 0 && table_->description().header_unsure)
    advice = " If it is a header, set header: true.";
  return BadRow(
      row,
      [&] {
        return absl::StrCat(
            "holds ", Contents(column_.type),
            column_.type == ColumnType::kList ? " of " + Count(column_.width, "number") : "",
            ", but this row has ", Quoted(cells_[row]));
      },
      advice);
}

absl::Status ColumnReader::BadRow(size_t row, Notes::Message problem, std::string_view advice) {
  if (shared_.bad_rows[row]) return absl::OkStatus();
  shared_.bad_rows[row] = true;
  return shared_.notes.BadRow(
      [&] {
        return absl::StrCat(table_->Where(static_cast<int64_t>(row)), ": column \"", column_.name,
                            "\" ", problem());
      },
      advice);
}

}  // namespace muster
