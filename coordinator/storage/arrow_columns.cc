#include "coordinator/storage/arrow_columns.h"

#include <cmath>
#include <span>
#include <vector>

#include "arrow/array/array_binary.h"
#include "arrow/array/array_nested.h"
#include "arrow/array/array_primitive.h"
#include "arrow/array/util.h"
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

// Where a row's list begins among the array's values.
int64_t ListOffset(const arrow::Array& array, int64_t row) {
  return array.type_id() == Type::LIST
             ? static_cast<const arrow::ListArray&>(array).value_offset(row)
             : static_cast<const arrow::FixedSizeListArray&>(array).value_offset(row);
}

// Calls `visit` with an array of text or of images, cast to BinaryArray or LargeBinaryArray.
template <typename Visit>
auto AsText(const arrow::Array& array, const Visit& visit) {
  return arrow::is_binary_like(array.type_id())
             ? visit(static_cast<const arrow::BinaryArray&>(array))
             : visit(static_cast<const arrow::LargeBinaryArray&>(array));
}

int64_t BytesOf(const arrow::RecordBatch& batch, Range rows, bool (*counts)(Type::type)) {
  int64_t bytes = 0;
  for (const auto& array : batch.columns()) {
    if (!counts(array->type_id())) continue;
    bytes += AsText(*array, [&](const auto& texts) -> int64_t {
      return texts.value_offset(rows.end) - texts.value_offset(rows.begin);
    });
  }
  return bytes;
}

}  // namespace

int64_t TextBytes(const arrow::RecordBatch& batch, Range rows) {
  return BytesOf(batch, rows, arrow::is_string);
}
int64_t ImageBytes(const arrow::RecordBatch& batch, Range rows) {
  return BytesOf(batch, rows, arrow::is_binary);
}

int64_t ListValues(const arrow::Array& lists, Range rows) {
  return ListOffset(lists, rows.end) - ListOffset(lists, rows.begin);
}

std::vector<std::string_view> ImagesOf(const arrow::Array& images, Range rows) {
  std::vector<std::string_view> files;
  AsText(images, [&](const auto& array) {
    for (int64_t row = rows.begin; row < rows.end; ++row)
      files.push_back(array.IsNull(row) ? "" : array.GetView(row));
  });
  return files;
}

absl::StatusOr<Column> ColumnOf(const arrow::Field& field) {
  if (!arrow::util::ValidateUTF8(field.name())) return Invalid("a column's name is not UTF-8");
  const Type::type type = field.type()->id();
  if (type == Type::NA) return Column{field.name()};
  if (type == Type::TIMESTAMP) return Column{field.name(), ColumnType::kTime};
  if (arrow::is_string(type)) return Column{field.name(), ColumnType::kText};
  if (NumberAppender(type) != nullptr) return Column{field.name(), ColumnType::kNumber};
  if (arrow::is_binary(type)) return Column{field.name(), ColumnType::kImage};
  if (type == Type::LIST && NumberAppender(field.type()->field(0)->type()->id()) != nullptr) {
    return Column{field.name(), ColumnType::kList};
  }
  if (type == Type::FIXED_SIZE_LIST) {
    const auto& list = static_cast<const arrow::FixedSizeListType&>(*field.type());
    if (list.list_size() > 0 && NumberAppender(list.value_type()->id()) != nullptr) {
      return Column{field.name(), ColumnType::kList, list.list_size()};
    }
  }
  return Invalid("column \"", field.name(), "\" has the type ", field.type()->ToString(),
                 "; send numbers, booleans, UTF-8, timestamps, lists of numbers or images");
}

void ColumnBuilder::Pad(int64_t rows, BlockColumn& values) const {
  if (column.type == ColumnType::kList) {
    while (std::ssize(values.ends) < rows) {
      values.numbers.resize(values.numbers.size() + column.width, kMissingNumber);
      values.ends.push_back(std::ssize(values.numbers));
    }
  } else if (IsCoded(column.type)) {
    values.codes.resize(rows, BlockColumn::kMissing);
  } else if (column.type != ColumnType::kNone) {
    values.numbers.resize(rows * column.width, kMissingNumber);
  }
}

void ColumnBuilder::AppendLists(const arrow::Array& array, Range rows, BlockColumn& values) {
  const std::shared_ptr<arrow::Array> flat = arrow::MakeArray(array.data()->child_data.front());
  const Appender append = NumberAppender(flat->type_id());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Range list = {ListOffset(array, row), ListOffset(array, row + 1)};
    const int64_t length = array.IsNull(row) ? std::max<int64_t>(1, list.size()) : list.size();
    if (array.IsNull(row)) {
      values.numbers.resize(values.numbers.size() + length, kMissingNumber);
    } else {
      append(*flat, list, values.numbers);
    }
    values.ends.push_back(std::ssize(values.numbers));
    column.ragged |= length != column.width;
  }
}

void ColumnBuilder::Append(const arrow::Array& array, Range rows, BlockColumn& values) {
  if (array.type_id() == Type::NA) return;  // Pad fills in the missing values.
  if (column.type == ColumnType::kTime) return AppendTimes(array, rows, values.numbers);
  if (column.type == ColumnType::kList) return AppendLists(array, rows, values);
  if (column.type == ColumnType::kNumber) {
    return NumberAppender(array.type_id())(array, rows, values.numbers);
  }
  AsText(array, [&](const auto& texts) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      if (texts.IsNull(row) || (column.type == ColumnType::kImage && texts.GetView(row).empty())) {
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
