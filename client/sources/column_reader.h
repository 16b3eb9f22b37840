#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "client/sources/conventions.h"
#include "core/base/range.h"
#include "core/image/decode.h"

namespace muster {

// A type hint: what a job knows of a column before it is read.
enum class ColumnHint : uint8_t {
  kInfer,    // Numbers, dates or lists if most of its first values are; else text.
  kClasses,  // As kInfer, but text if numbers would merge 1.1 and 1.10, or turn 007 into 7.
  kLabels,   // Numbers if all its first values are, and none would merge; else text.
  kRagged,   // As kInfer, but lists may differ in length.
  kNumber,
  kImage,
  kText,
  kTime,
  kIfTime,  // As kTime if its first values are dates, and otherwise as kUnused.
  kUnused,  // Not read. It comes out with no values.
};

// The values of one column of a chunk. Text and images fill `texts`, ColumnType::kNone fills
// nothing, and the other types fill `numbers`.
struct ColumnValues {
  std::vector<double> numbers;          // Row by row. NaN is a missing value.
  std::vector<std::string_view> texts;  // An empty text is a missing value.
  std::vector<int64_t> ends;  // Where each row's numbers end, if lists may differ in length.
  std::vector<ImageSize> image_sizes;

  // The numbers of some rows. `width` is the column's.
  std::span<const double> NumbersOf(Range rows, int64_t width) const {
    const auto start = [&](int64_t row) {
      return ends.empty() || row == 0 ? row * width : ends[row - 1];
    };
    return std::span(numbers).subspan(start(rows.begin), start(rows.end) - start(rows.begin));
  }
};

// The type inference and parsing of one column: it turns cells into values, through all the files
// of a source. The first chunk that has a value decides the type, and a later value of another type
// makes its row bad. A Source owns it, and lends it `shared` and each table. One thread at a time
// may call it.
class ColumnReader {
 public:
  // What the readers of a source share.
  struct Shared {
    const SourceSpec& spec;
    Notes notes{spec.skip_bad_rows.value_or(false)};
    Conventions conventions{spec, notes};
    std::vector<bool> bad_rows;  // For each row of the chunk, whether it is bad.
  };

  ColumnReader(std::string name, ColumnHint hint, Shared& shared);

  const Column& column() const { return column_; }
  bool used() const { return hint_ != ColumnHint::kUnused; }

  // Whether the column is read only in case it holds times.
  bool optional() const { return hint_ == ColumnHint::kIfTime; }
  void LeaveOut() { hint_ = ColumnHint::kUnused; }
  // Whether the column was left out as ambiguous: it can be read in two ways.
  bool doubtful() const { return doubtful_; }
  // For numbers, whether they have a decimal comma, and for dates, whether they have the day first.
  // Nullopt until the values have shown it.
  std::optional<bool> convention() const { return convention_; }
  // The UTC offsets in seconds of the last chunk's times. Empty if they are not wanted, or all 0.
  const std::vector<double>& offsets() const { return offsets_; }

  // Moves on to a new table, in which this column has the index `place`.
  void Begin(Table& table, int place);
  // Reads this column of the table's chunk. Texts are valid until the next call, and until the
  // table advances.
  absl::Status Read(ColumnValues& out);

 private:
  bool IsMissing(std::string_view cell, bool in_text) const;
  bool HoldsLabels() const { return hint_ == ColumnHint::kLabels || hint_ == ColumnHint::kClasses; }
  absl::Status DecideType();
  bool IsUnambiguousLabel(double number, std::string_view cell);
  bool AreNumericLabels();
  absl::Status CheckLabels(std::span<const double> numbers);
  absl::Status ReadCells(ColumnValues& out);
  absl::Status ReadDeclared(ColumnType type, std::vector<double>& numbers);
  absl::Status ReadNumbers(std::vector<double>& numbers);
  absl::Status ReadOddNumber(size_t row, double& value);
  absl::Status ReadTimes(std::vector<double>& numbers);
  absl::Status ReadLists(std::vector<double>& numbers);
  absl::Status ReadRagged(ColumnValues& out);
  absl::Status ReadDeclaredRagged(ColumnValues& out);
  // Returns false if the column turns out to hold no images, and need not.
  absl::StatusOr<bool> ReadImages(ColumnValues& out);
  absl::Status ReadTexts(std::vector<std::string_view>& texts);
  absl::Status LeaveInDoubt(const absl::Status& doubt, std::vector<double>& numbers);
  // Handles a cell that is not of the column's type: unless it marks a missing value, its row is
  // bad.
  absl::Status HandleMismatch(size_t row);
  absl::Status BadRow(size_t row, Notes::Message problem, std::string_view advice);

  Column column_;
  ColumnHint hint_;
  Shared& shared_;
  std::vector<double> missing_numbers_;
  absl::flat_hash_set<std::string>
      early_gaps_;  // Spellings that were taken for gaps before there was a type.
  // A word that made a nearly empty column text, until later values confirm that type.
  std::optional<std::string> lone_word_;
  // The first spelling of each label that is a number.
  absl::flat_hash_map<double, std::string> spellings_;

  bool wants_offsets_ = false;
  std::vector<double> offsets_;
  std::optional<bool> convention_;
  bool doubtful_ = false;
  std::string_view unit_;  // The currency or percent sign of its numbers so far.

  Table* table_ = nullptr;
  int place_ = 0;
  std::optional<char> decimal_;
  std::optional<DayOrder> order_;
  bool noted_short_year_ = false;
  std::vector<std::string_view> cells_;
  std::deque<std::string> composed_;
};

}  // namespace muster
