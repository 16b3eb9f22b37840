#include "coordinator/series/series_set.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "core/base/limits.h"
#include "core/base/wording.h"
#include "core/data/schema.h"

namespace muster {
namespace {

// Takes the run of digits, or else the one character, that `text` begins with. Numbers compare by
// their length and then their digits.
std::pair<size_t, std::string_view> TakePiece(std::string_view& text) {
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
  std::string_view piece = text.substr(0, std::max<size_t>(1, digits));
  text.remove_prefix(piece.size());
  if (digits == 0) return {SIZE_MAX, piece};
  piece.remove_prefix(std::min(digits, piece.find_first_not_of('0')));
  return {piece.size(), piece};
}

}  // namespace

double Zone::OnGrid(double time, bool in_utc) const {
  if (offsets.empty() || local != in_utc) return time;
  const auto shifted_as_at = [&](double near) {
    const auto next = offsets.upper_bound(near);
    const int32_t offset = (next == offsets.begin() ? next : std::prev(next))->second;
    return time + (local ? offset : -offset);
  };
  return shifted_as_at(shifted_as_at(time));
}

Range Series::Observed() const {
  Range observed = Held();
  while (observed.size() > 0 && std::isnan(TargetAt(observed.end - 1))) --observed.end;
  while (observed.size() > 0 && std::isnan(TargetAt(observed.begin))) ++observed.begin;
  return observed;
}

void Series::GrowTo(int64_t end, size_t columns) {
  const auto size = static_cast<size_t>(std::max(end, Held().end) - first);
  const auto grow = [size]<typename T>(std::vector<T>& values) {
    values.reserve(size);
    values.resize(size, static_cast<T>(kMissingNumber));
  };
  grow(target);
  covariates.resize(columns);
  for (std::vector<float>& column : covariates) grow(column);
}

bool NaturalOrder::operator()(const std::string& a, const std::string& b) const {
  std::string_view rest_of_a = a;
  std::string_view rest_of_b = b;
  while (!rest_of_a.empty() && !rest_of_b.empty()) {
    if (const auto order = TakePiece(rest_of_a) <=> TakePiece(rest_of_b); order != 0) {
      return order < 0;
    }
  }
  return rest_of_a.empty() == rest_of_b.empty() ? a < b : rest_of_a.empty();
}

uint32_t Dictionary::CodeOf(const std::string& word) {
  const auto [entry, added] = codes_.try_emplace(word, words_.size());
  if (added) words_.push_back(word);
  return entry->second;
}

absl::Status Attribute::MatchType(const Column& given) {
  if (given.type == ColumnType::kList) {
    return Invalid("column \"", column, "\" holds lists, but must have one value in each row");
  }
  if (type == ColumnType::kNone) {
    type = given.type;
    categorical |= type == ColumnType::kText;
  }
  if (categorical || given.type == type || given.type == ColumnType::kNone) return absl::OkStatus();
  return Invalid("column \"", column, "\" must hold ", Contents(type),
                 ", as it does in the training data, but holds ", Contents(given.type));
}

absl::Status Attribute::Read(const Block& block, size_t place, std::vector<double>& values) {
  const BlockColumn& given = block.columns[place];
  if (!categorical) {
    values = given.numbers;
    return CheckNumbers(values, block.rows.begin, {column});
  }
  std::vector<double> codes;
  codes.reserve(given.words.size());
  for (const std::string& word : given.words)
    codes.push_back(categories.CodeOf(WithPlainSpaces(word)));
  values.assign(block.rows.size(), kMissingNumber);
  for (size_t row = 0; row < values.size(); ++row) {
    if (given.IsMissing(row)) continue;
    values[row] = given.is_text() ? codes[given.codes[row]]
                                  : categories.CodeOf(CategoryName(given.numbers[row]));
  }
  if (categories.words().size() <= kMaxCategories) return absl::OkStatus();
  return Invalid("column \"", column, "\" has over ", kMaxCategories, " categories");
}

absl::Status CheckNumbers(const std::vector<double>& numbers, int64_t first_row,
                          const Column& column) {
  const auto large = std::ranges::find_if(
      numbers, [](double number) { return !FitsFloat(number) && !std::isnan(number); });
  if (large == numbers.end()) return absl::OkStatus();
  return Invalid("row ", first_row + (large - numbers.begin()) / column.width + 1, ", column \"",
                 column.name, "\": ", *large, " is too large for float32. Fix or remove the row.");
}

}  // namespace muster
