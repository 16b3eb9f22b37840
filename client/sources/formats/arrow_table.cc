#include "client/sources/formats/arrow_table.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "arrow/array.h"
#include "arrow/array/builder_binary.h"
#include "arrow/compute/cast.h"
#include "arrow/extension_type.h"
#include "arrow/record_batch.h"
#include "arrow/util/byte_size.h"
#include "client/sources/api/cells.h"
#include "core/base/limits.h"
#include "core/data/dates.h"
#include "core/data/schema.h"
#include "core/wire/arrow_stream.h"

namespace muster {
namespace {

using arrow::Type;
using ArrayOr = absl::StatusOr<std::shared_ptr<arrow::Array>>;

std::shared_ptr<arrow::DataType> Underlying(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() == Type::EXTENSION)
    return Underlying(static_cast<const arrow::ExtensionType&>(*type).storage_type());
  if (type->id() == Type::DICTIONARY)
    return Underlying(static_cast<const arrow::DictionaryType&>(*type).value_type());
  return type;
}

bool IsList(Type::type type) {
  return type == Type::LIST || type == Type::LARGE_LIST || type == Type::FIXED_SIZE_LIST;
}

// Hugging Face's datasets store a file as {bytes, path}.
bool IsFileStruct(const arrow::DataType& type) {
  if (type.id() != Type::STRUCT) return false;
  const auto bytes = static_cast<const arrow::StructType&>(type).GetFieldByName("bytes");
  return bytes != nullptr &&
         (arrow::is_binary(bytes->type()->id()) || bytes->type()->id() == Type::BINARY_VIEW);
}

// A decimal goes by way of its text, which gives the same number as in a CSV file.
ColumnType TypeOfArrow(const std::shared_ptr<arrow::DataType>& given) {
  const Type::type type = Underlying(given)->id();
  if (arrow::is_integer(type) || arrow::is_floating(type) || type == Type::DURATION)
    return ColumnType::kNumber;
  if (type == Type::TIMESTAMP || type == Type::DATE32 || type == Type::DATE64)
    return ColumnType::kTime;
  if (IsList(type)) return ColumnType::kList;
  if (IsFileStruct(*Underlying(given))) return ColumnType::kImage;
  return arrow::is_decimal(type) ? ColumnType::kNone : ColumnType::kText;
}

bool IsReadable(const std::shared_ptr<arrow::DataType>& given, bool in_list = false) {
  const std::shared_ptr<arrow::DataType> type = Underlying(given);
  if (IsList(type->id())) return IsReadable(type->field(0)->type(), /*in_list=*/true);
  if (in_list)
    return TypeOfArrow(type) != ColumnType::kText || type->id() == Type::BOOL ||
           type->id() == Type::NA;
  return !arrow::is_nested(type->id()) || IsFileStruct(*type);
}

// About how many numbers each row of a column takes once its null lists are written out.
int64_t WidthOf(const arrow::Array& column) {
  if (!IsList(column.type_id())) return 1;
  return 1 + arrow::util::ReferencedBufferSize(column).ValueOr(0) / 4 /
                 std::max<int64_t>(1, column.length() - column.null_count());
}

ArrayOr Cast(const arrow::Array& array, const std::shared_ptr<arrow::DataType>& type) {
  return FromArrowResult(arrow::compute::Cast(array, type, arrow::compute::CastOptions::Unsafe()));
}

// Makes an array of texts, calling `spell` for each row of `array` that is not null.
template <typename Spell>
ArrayOr Spelled(const arrow::Array& array, const Spell& spell) {
  arrow::LargeStringBuilder texts;
  for (int64_t row = 0; row < array.length(); ++row) {
    MUSTER_RETURN_IF_ERROR(FromArrow(texts.Append(array.IsNull(row) ? "" : spell(row))));
  }
  return FromArrowResult(texts.Finish());
}

bool IsUuid(const arrow::DataType& type) {
  return type.id() == Type::EXTENSION &&
         static_cast<const arrow::ExtensionType&>(type).extension_name() == "arrow.uuid";
}

// Converts an array to doubles. Times and durations become seconds.
absl::Status ToNumbers(std::shared_ptr<arrow::Array> array, std::vector<double>& numbers) {
  if (array->type_id() == Type::DATE32 || array->type_id() == Type::DATE64) {
    MUSTER_ASSIGN_OR_RETURN(array, Cast(*array, arrow::timestamp(arrow::TimeUnit::MILLI)));
  }
  std::optional<arrow::TimeUnit::type> unit;
  if (array->type_id() == Type::TIMESTAMP)
    unit = static_cast<const arrow::TimestampType&>(*array->type()).unit();
  if (array->type_id() == Type::DURATION)
    unit = static_cast<const arrow::DurationType&>(*array->type()).unit();
  if (unit) {
    MUSTER_ASSIGN_OR_RETURN(array, FromArrowResult(array->View(arrow::int64())));
  }
  MUSTER_ASSIGN_OR_RETURN(array, Cast(*array, arrow::float64()));
  const auto& values = static_cast<const arrow::DoubleArray&>(*array);
  numbers.assign(values.raw_values(), values.raw_values() + values.length());
  if (unit) {
    const double per_second = std::pow(1000, static_cast<int>(*unit));
    for (double& number : numbers) number /= per_second;
  }
  for (int64_t row = 0; values.null_count() > 0 && row < values.length(); ++row) {
    if (values.IsNull(row)) numbers[row] = kMissingNumber;
  }
  return absl::OkStatus();
}

}  // namespace

void ArrowTable::Describe(const std::string& name, const std::string& format,
                          const arrow::Schema& schema) {
  description_.name = name;
  description_.columns = schema.field_names();
  description_.dialect = {{"format", format}};
  for (const auto& field : schema.fields()) {
    const std::optional<Periods> periods = Periods::Of(*field);
    if (periods) periods_.emplace(types_.size(), *periods);
    types_.push_back(periods ? ColumnType::kTime : TypeOfArrow(field->type()));
    uuids_.push_back(IsUuid(*field->type()));
    if (!IsReadable(field->type())) description_.unreadable.push_back(field->name());
  }
}

absl::StatusOr<int64_t> ArrowTable::Advance() {
  constexpr int64_t kChunkBytes = 2 << 20;
  while (rest_ == nullptr || rest_->num_rows() == 0) {
    MUSTER_ASSIGN_OR_RETURN(rest_, NextBatch());
    if (rest_ == nullptr) return 0;
  }
  int64_t values = 1;
  for (const auto& column : rest_->columns()) values += WidthOf(*column);
  const int64_t bytes = arrow::util::ReferencedBufferSize(*rest_).ValueOr(0);
  const int64_t rows = std::max<int64_t>(
      1,
      std::min({most_rows_, kChunkBytes / (1 + bytes / rest_->num_rows()), kChunkValues / values}));
  chunk_ = rest_->Slice(0, rows);
  rest_ = rest_->Slice(chunk_->num_rows());
  rows_ = {rows_.end, rows_.end + chunk_->num_rows()};
  texts_.assign(types_.size(), nullptr);
  images_.clear();
  return rows_.size();
}

std::string ArrowTable::Where(int64_t row) const {
  return absl::StrCat(description_.name, ", row ", rows_.begin + row + 1);
}

ArrayOr ArrowTable::Plain(int column) const {
  std::shared_ptr<arrow::Array> array = chunk_->GetColumnByName(description_.columns[column]);
  if (array == nullptr) return absl::NotFoundError("the column is not read");
  if (array->type_id() == Type::EXTENSION)
    array = static_cast<const arrow::ExtensionArray&>(*array).storage();
  if (array->type_id() != Type::DICTIONARY) return array;
  const auto& coded = static_cast<const arrow::DictionaryArray&>(*array);
  std::shared_ptr<arrow::Array> values = coded.dictionary();
  // Arrow cannot look up views, which Polars writes.
  if (arrow::is_binary_view_like(values->type_id())) {
    MUSTER_ASSIGN_OR_RETURN(values, Cast(*values, arrow::large_utf8()));
  }
  const auto type = arrow::dictionary(coded.indices()->type(), values->type());
  return Cast(arrow::DictionaryArray(type, coded.indices(), values), values->type());
}

void ArrowTable::KeepCounts(int column) {
  if (periods_.erase(column) > 0) types_[column] = ColumnType::kNumber;
}

absl::Status ArrowTable::Offsets(int column, std::span<const double> times,
                                 std::vector<double>& offsets) {
  MUSTER_ASSIGN_OR_RETURN(const auto array, Plain(column));
  if (array->type_id() != Type::TIMESTAMP) return absl::OkStatus();
  const std::string& zone = static_cast<const arrow::TimestampType&>(*array->type()).timezone();
  return zone.empty() ? absl::OkStatus() : At(description_.name, ZoneOffsets(zone, times, offsets));
}

ArrayOr ArrowTable::Texts(int column) {
  MUSTER_ASSIGN_OR_RETURN(const auto array, Plain(column));
  if (IsList(array->type_id())) return ListTexts(column);
  if (periods_.contains(column)) {
    std::vector<double> times;
    MUSTER_RETURN_IF_ERROR(Numbers(column, times).status());
    return Spelled(*array, [&](int64_t row) { return DateText(times[row]); });
  }
  if (!uuids_[column]) return Cast(*array, arrow::large_utf8());
  return Spelled(*array, [&](int64_t row) {
    std::string text = absl::BytesToHexString(
        static_cast<const arrow::FixedSizeBinaryArray&>(*array).GetView(row));
    for (const size_t at : {20, 16, 12, 8}) text.insert(at, "-");
    return text;
  });
}

absl::Status ArrowTable::Unreadable(int column) const {
  const std::string& name = description_.columns[column];
  return Invalid(description_.name, ": column \"", name, "\" has the type ",
                 chunk_->schema()->GetFieldByName(name)->type()->ToString(),
                 ", and Muster reads numbers, text, dates, images and lists of numbers. Add it to "
                 "data.ignore.");
}

absl::Status ArrowTable::Cells(int column, std::vector<std::string_view>& cells) {
  if (texts_[column] == nullptr) {
    const ArrayOr cast = Texts(column);
    if (!cast.ok()) return absl::IsNotFound(cast.status()) ? cast.status() : Unreadable(column);
    texts_[column] = *cast;
  }
  const auto& texts = static_cast<const arrow::LargeStringArray&>(*texts_[column]);
  cells.resize(texts.length());
  for (int64_t row = 0; row < texts.length(); ++row)
    cells[row] = texts.IsNull(row) ? "" : Trim(texts.GetView(row));
  return absl::OkStatus();
}

ArrayOr ArrowTable::ListTexts(int column) {
  std::vector<double> numbers;
  std::vector<int64_t> ends;
  MUSTER_RETURN_IF_ERROR(RaggedLists(column, 0, numbers, ends));
  arrow::LargeStringBuilder texts;
  for (int64_t row = 0; row < rows_.size(); ++row) {
    const auto list = std::span(numbers).first(ends[row]).subspan(row == 0 ? 0 : ends[row - 1]);
    const auto append = [](std::string* out, double number) { *out += CategoryName(number); };
    const bool null = std::ranges::all_of(list, [](double number) { return std::isnan(number); });
    MUSTER_RETURN_IF_ERROR(
        FromArrow(texts.Append(null ? "" : "[" + absl::StrJoin(list, ", ", append) + "]")));
  }
  return FromArrowResult(texts.Finish());
}

absl::StatusOr<int> ArrowTable::Numbers(int column, std::vector<double>& numbers) {
  MUSTER_ASSIGN_OR_RETURN(const auto array, Plain(column));
  if (IsList(array->type_id())) return EvenLists(column, numbers);
  if (!ToNumbers(array, numbers).ok()) return Unreadable(column);
  if (const auto periods = periods_.find(column); periods != periods_.end()) {
    for (double& count : numbers) {
      if (!std::isnan(count)) count = periods->second.StartOf(std::llround(count));
    }
  }
  return 1;
}

absl::Status ArrowTable::Images(int column, std::vector<std::string_view>& files) {
  MUSTER_ASSIGN_OR_RETURN(std::shared_ptr<arrow::Array> array, Plain(column));
  if (IsFileStruct(*array->type())) {
    const auto& parts = static_cast<const arrow::StructArray&>(*array);
    MUSTER_ASSIGN_OR_RETURN(
        array,
        FromArrowResult(parts.GetFlattenedField(parts.struct_type()->GetFieldIndex("bytes"))));
  }
  if (!arrow::is_binary(array->type_id()) && array->type_id() != Type::BINARY_VIEW)
    return Table::Images(column, files);
  MUSTER_ASSIGN_OR_RETURN(array, Cast(*array, arrow::large_binary()));
  const auto& images = static_cast<const arrow::LargeBinaryArray&>(*images_.emplace_back(array));
  files.resize(images.length());
  for (int64_t row = 0; row < images.length(); ++row)
    files[row] = images.IsNull(row) ? "" : images.GetView(row);
  return absl::OkStatus();
}

absl::Status ArrowTable::RaggedLists(int column, int gap, std::vector<double>& numbers,
                                     std::vector<int64_t>& ends) {
  MUSTER_ASSIGN_OR_RETURN(const auto lists, Plain(column));
  // Where each row's values begin, followed down through nested lists.
  std::vector<int64_t> starts(rows_.size() + 1);
  for (int64_t row = 0; row <= rows_.size(); ++row) starts[row] = row;
  std::shared_ptr<arrow::Array> values = lists;
  while (IsList(values->type_id())) {
    MUSTER_ASSIGN_OR_RETURN(values,
                            Cast(*values, arrow::large_list(values->type()->field(0)->type())));
    const auto& level = static_cast<const arrow::LargeListArray&>(*values);
    for (int64_t& start : starts) start = level.value_offset(start);
    values = level.values();
  }
  std::vector<double> flat;
  if (!IsReadable(lists->type())) return Unreadable(column);
  if (!ToNumbers(values->Slice(starts.front(), starts.back() - starts.front()), flat).ok())
    return Unreadable(column);

  numbers.clear();
  ends.clear();
  for (int64_t row = 0; row < rows_.size(); ++row) {
    if (lists->IsNull(row)) {
      numbers.resize(numbers.size() + gap, kMissingNumber);
    } else {
      numbers.insert(numbers.end(), flat.begin() + (starts[row] - starts.front()),
                     flat.begin() + (starts[row + 1] - starts.front()));
    }
    ends.push_back(std::ssize(numbers));
  }
  return absl::OkStatus();
}

absl::StatusOr<int> ArrowTable::EvenLists(int column, std::vector<double>& numbers) {
  std::vector<int64_t> ends;
  MUSTER_RETURN_IF_ERROR(RaggedLists(column, 0, numbers, ends));
  const auto size_of = [&](int64_t row) { return ends[row] - (row == 0 ? 0 : ends[row - 1]); };
  int64_t width = 0;
  for (int64_t row = 0; row < rows_.size(); ++row) {
    if (width == 0) width = size_of(row);
    if (size_of(row) == 0 || (size_of(row) == width && width <= kMaxRowValues)) continue;
    return Invalid(Where(row), ": column \"", description_.columns[column], "\" has a list of ",
                   Count(size_of(row), "number"),
                   width > kMaxRowValues
                       ? "; the limit is "
                       : ", but its lists must be of one length, and earlier ones have ",
                   std::min<int64_t>(width, kMaxRowValues),
                   width > kMaxRowValues ? "" : absl::StrCat(".", kRaggedAdvice));
  }
  if (std::ssize(numbers) == rows_.size() * width) return static_cast<int>(width);
  const std::vector<double> flat =
      std::exchange(numbers, std::vector(rows_.size() * width, kMissingNumber));
  for (int64_t row = 0; row < rows_.size(); ++row) {
    std::copy_n(flat.begin() + (ends[row] - size_of(row)), size_of(row),
                numbers.begin() + row * width);
  }
  return static_cast<int>(width);
}

}  // namespace muster
