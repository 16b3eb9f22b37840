#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/range.h"

// A block of a dataset in memory: some consecutive rows, stored by column.
namespace muster {

inline constexpr double kMissingNumber = std::numeric_limits<double>::quiet_NaN();

// The type of a column's values, numbered as in data.proto. A column of kNone has no value in any
// row.
enum class ColumnType : uint8_t { kNone, kNumber, kText, kTime, kList, kImage };

// Whether a column's values are stored as codes and words.
constexpr bool IsCoded(ColumnType type) {
  return type == ColumnType::kText || type == ColumnType::kImage;
}

// What a column holds, as in "holds numbers".
constexpr std::string_view Contents(ColumnType type) {
  switch (type) {
    case ColumnType::kNumber:
      return "numbers";
    case ColumnType::kText:
      return "text";
    case ColumnType::kTime:
      return "dates";
    case ColumnType::kList:
      return "lists";
    case ColumnType::kImage:
      return "images";
    case ColumnType::kNone:
      break;
  }
  return "nothing";
}

// A column's description, without its values.
struct Column {
  std::string name;
  ColumnType type = ColumnType::kNone;
  int width = 1;        // The number of values in each row; only a list has more than one.
  bool ragged = false;  // Its lists differ in length, and `width` is that of the first.
};

// One column's values in a block: either numbers, or dictionary-encoded text as codes and words.
// Times are seconds since the Unix epoch, and an image is a word that holds its file's bytes.
struct BlockColumn {
  static constexpr int32_t kMissing = -1;

  std::vector<double> numbers;     // Row by row. NaN is a missing value.
  std::vector<int32_t> codes;      // Indexes into `words`, or kMissing.
  std::vector<std::string> words;  // In order of first appearance.
  // Where each row's numbers end, if the rows are lists that may differ in length.
  std::vector<int64_t> ends;

  bool is_text() const { return !codes.empty(); }

  // The numbers of one of the block's `rows` rows.
  std::span<const double> NumbersOf(size_t row, size_t rows) const {
    if (ends.empty())
      return std::span(numbers).subspan(row * (numbers.size() / rows), numbers.size() / rows);
    return std::span(numbers).first(ends[row]).subspan(row == 0 ? 0 : ends[row - 1]);
  }

  // The column must not hold lists.
  bool IsMissing(size_t row) const {
    return is_text() ? codes[row] == kMissing : std::isnan(numbers[row]);
  }
};

// Consecutive rows of a dataset, unscaled. A block has at least one row.
struct Block {
  Range rows;
  std::vector<BlockColumn> columns;
};

}  // namespace muster
