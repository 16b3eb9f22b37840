#include "coordinator/storage/arrow_columns.h"

#include <cmath>
#include <span>
#include <vector>

#include "arrow/array/array_binary.h"
#include "arrow/array/array_nested.h"
#include "arrow/array/array_primitive.h"
#include "arrow/record_batch.h"
#include "arrow/util/utf8.h"

namespace muster {
namespace {

using arrow::Type;

template <typename Array>
void AppendNumbers(const arrow::Array& array, Range rows, std::vector<double>& numbers) {
  const auto& values = static_cast<const Array&>(array);
  if constexpr (std::is_same_v<Array, arrow::BooleanArray>) {
    for (int64_t row = rows.begin; row < rows.end; ++row) numbers.push_back(values.Value(row));
  } else {
    numbers.insert(numbers.end(), values.raw_values() + rows.begin, values.raw_values() + rows.end);
  }
  for (int64_t row = rows.begin; values.null_count() > 0 && row < rows.end; ++row) {
    if (values.IsNull(row)) numbers[numbers.size() - (rows.end - row)] = kMissingNumber;
  }
}

void AppendTimes(const arrow::Array& array, Range rows, std::vector<double>& numbers) {
  AppendNumbers<arrow::TimestampArray>(array, rows, numbers);
  const auto unit = static_cast<const arrow::TimestampType&>(*array.type()).unit();
  const double per_second = std::pow(1000, static_cast<int>(unit));
  for (double& time : std::span(numbers).last(rows.size())) time /= per_second;
}

using Appender = void (*)(const arrow::Array&, Range, std::vector<double>&);

// Returns null unless the type is numeric or boolean.
Appender NumberAppender(Type::type type) {
  static const absl::flat_hash_map<Type::type, Appender> kAppenders = {
      {Type::BOOL, AppendNumbers<arrow::BooleanArray>},
      {Type::INT8, AppendNumbers<arrow::Int8Array>},
      {Type::INT16, AppendNumbers<arrow::Int16Array>},
      {Type::INT32, AppendNumbers<arrow::Int32Array>},
      {Type::INT64, AppendNumbers<arrow::Int64Array>},
      {Type::UINT8, AppendNumbers<arrow::UInt8Array>},
      {Type::UINT16, AppendNumbers<arrow::UInt16Array>},
      {Type::UINT32, AppendNumbers<arrow::UInt32Array>},
      {Type::UINT64, AppendNumbers<arrow::UInt64Array>},
      {Type::FLOAT, AppendNumbers<arrow::FloatArray>},
      {Type::DOUBLE, AppendNumbers<arrow::DoubleArray>}};
  const auto found = kAppenders.find(type);
  return found == kAppenders.end() ? nullptr : found->second;
}

void AppendLists(const arrow::Array& array, Range rows, std::vector<double>& numbers) {
  const auto& lists = static_cast<const arrow::FixedSizeListArray&>(array);
  const Appender append = NumberAppender(lists.values()->type_id());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (lists.IsNull(row)) {
      numbers.resize(numbers.size() + lists.value_length(), kMissingNumber);
    } else {
      append(*lists.values(), {lists.value_offset(row), lists.value_offset(row + 1)}, numbers);
    }
  }
}

// Calls `visit` with the array cast to StringArray or LargeStringArray.
template <typename Visit>
auto AsText(const arrow::Array& array, const Visit& visit) {
  return array.type_id() == Type::STRING
             ? visit(static_cast<const arrow::StringArray&>(array))
             : visit(static_cast<const arrow::LargeStringArray&>(array));
}

}  // namespace

int64_t TextBytes(const arrow::RecordBatch& batch, Range rows) {
  int64_t bytes = 0;
  for (const auto& array : batch.columns()) {
    if (!arrow::is_string(array->type_id())) continue;
    bytes += AsText(*array, [&](const auto& texts) -> int64_t {
      return texts.value_offset(rows.end) - texts.value_offset(rows.begin);
    });
  }
  return bytes;
}

absl::StatusOr<Column> ColumnOf(const arrow::Field& field) {
  if (!arrow::util::ValidateUTF8(field.name())) return Invalid("a column's name is not UTF-8");
  const Type::type type = field.type()->id();
  if (type == Type::NA) return Column{field.name()};
  if (type == Type::TIMESTAMP) return Column{field.name(), ColumnType::kTime};
  if (arrow::is_string(type)) return Column{field.name(), ColumnType::kText};
  if (NumberAppender(type) != nullptr) return Column{field.name(), ColumnType::kNumber};
  if (type == Type::FIXED_SIZE_LIST) {
    const auto& list = static_cast<const arrow::FixedSizeListType&>(*field.type());
    if (list.list_size() > 0 && NumberAppender(list.value_type()->id()) != nullptr) {
      return Column{field.name(), ColumnType::kList, list.list_size()};
    }
  }
  return Invalid("column \"", field.name(), "\" has the type ", field.type()->ToString(),
                 "; send numbers, booleans, UTF-8, timestamps or fixed-size lists of numbers");
}

void ColumnBuilder::Pad(int64_t rows, BlockColumn& values) const {
  if (column.type == ColumnType::kText) {
    values.codes.resize(rows, BlockColumn::kMissing);
  } else if (column.type != ColumnType::kNone) {
    values.numbers.resize(rows * column.width, kMissingNumber);
  }
}

void ColumnBuilder::Append(const arrow::Array& array, Range rows, BlockColumn& values) {
  if (array.type_id() == Type::NA) return;  // Pad fills in the missing values.
  if (column.type == ColumnType::kTime) return AppendTimes(array, rows, values.numbers);
  if (column.type == ColumnType::kList) return AppendLists(array, rows, values.numbers);
  if (column.type == ColumnType::kNumber) {
    return NumberAppender(array.type_id())(array, rows, values.numbers);
  }
  AsText(array, [&](const auto& texts) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (texts.IsNull(row)) {
        values.codes.push_back(BlockColumn::kMissing);
        continue;
      }
      const auto [entry, added] = codes.try_emplace(texts.GetView(row), codes.size());
      if (added) values.words.push_back(entry->first);
      values.codes.push_back(entry->second);
    }
  });
}

}  // namespace muster
