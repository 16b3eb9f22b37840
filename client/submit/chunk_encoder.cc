#include "client/submit/chunk_encoder.h"

#include <array>
#include <cmath>

#include "arrow/array/array_nested.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/array/util.h"
#include "arrow/ipc/writer.h"
#include "arrow/record_batch.h"
#include "core/data/packing.h"
#include "core/rpc/rpc.h"
#include "core/wire/arrow_stream.h"

namespace muster {
namespace {

using ArrayResult = arrow::Result<std::shared_ptr<arrow::Array>>;

// NaN stands for null.
std::shared_ptr<arrow::Array> NumbersArray(std::span<const double> numbers) {
  const std::array types = {arrow::uint8(), arrow::int16(), arrow::float32(), arrow::float64()};
  const Packing packing = NarrowestPacking(numbers);
  std::string bytes;
  AppendPacked(numbers, packing, bytes);
  return arrow::MakeArray(arrow::ArrayData::Make(
      types.at(static_cast<size_t>(packing)), std::ssize(numbers),
      {nullptr, arrow::Buffer::FromString(std::move(bytes))}, /*null_count=*/0));
}

ArrayResult TimesArray(std::span<const double> seconds) {
  arrow::TimestampBuilder times(arrow::timestamp(arrow::TimeUnit::MICRO),
                                arrow::default_memory_pool());
  for (const double time : seconds) {
    ARROW_RETURN_NOT_OK(std::isnan(time) ? times.AppendNull()
                                         : times.Append(std::llround(time * kMicrosPerSecond)));
  }
  return times.Finish();
}

ArrayResult RaggedArray(const ColumnValues& values, Range rows) {
  arrow::Int32Builder offsets;
  for (int64_t row = rows.begin; row <= rows.end; ++row) {
    ARROW_RETURN_NOT_OK(
        offsets.Append(static_cast<int32_t>(values.NumbersOf({rows.begin, row}, 1).size())));
  }
  ARROW_ASSIGN_OR_RAISE(const auto starts, offsets.Finish());
  return arrow::ListArray::FromArrays(*starts, *NumbersArray(values.NumbersOf(rows, 1)));
}

template <typename Builder>
ArrayResult TextsArray(CellSpan cells) {
  Builder texts;
  ARROW_RETURN_NOT_OK(texts.Reserve(std::ssize(cells)));
  for (const std::string_view cell : cells)
    ARROW_RETURN_NOT_OK(cell.empty() ? texts.AppendNull() : texts.Append(cell));
  return texts.Finish();
}

ArrayResult ArrayOf(const Column& column, const ColumnValues& values, Range rows) {
  switch (column.type) {
    case ColumnType::kNumber:
      return NumbersArray(values.NumbersOf(rows, 1));
    case ColumnType::kText:
      return TextsArray<arrow::StringBuilder>(
          CellSpan(values.texts).subspan(rows.begin, rows.size()));
    case ColumnType::kImage:
      return TextsArray<arrow::BinaryBuilder>(
          CellSpan(values.texts).subspan(rows.begin, rows.size()));
    case ColumnType::kTime:
      return TimesArray(values.NumbersOf(rows, 1));
    case ColumnType::kList:
      if (!values.ends.empty()) return RaggedArray(values, rows);
      return arrow::FixedSizeListArray::FromArrays(
          NumbersArray(values.NumbersOf(rows, column.width)), column.width);
    case ColumnType::kNone:
      break;
  }
  return std::make_shared<arrow::NullArray>(rows.size());
}

}  // namespace

absl::StatusOr<ChunkEncoder::Requests> ChunkEncoder::Encode(const Chunk& chunk, Range rows) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (size_t c = 0; c < chunk.columns.size(); ++c) {
    MUSTER_ASSIGN_OR_RETURN(arrays.emplace_back(),
                            FromArrowResult(ArrayOf(chunk.columns[c], chunk.values[c], rows)));
    fields.push_back(arrow::field(chunk.columns[c].name, arrays.back()->type()));
  }
  Requests requests;
  if (const auto schema = arrow::schema(std::move(fields));
      schema_ == nullptr || !schema->Equals(*schema_)) {
    if (schema_ != nullptr) requests.push_back(End());
    MUSTER_ASSIGN_OR_RETURN(const auto bytes,
                            FromArrowResult(arrow::ipc::SerializeSchema(*schema)));
    v1::IngestRequest& request = requests.emplace_back();
    request.set_new_stream(schema_ != nullptr);
    request.set_arrow_ipc(std::string_view(*bytes));
    schema_ = schema;
  }
  const auto batch = arrow::RecordBatch::Make(schema_, rows.size(), std::move(arrays));
  MUSTER_ASSIGN_OR_RETURN(const auto bytes, FromArrowResult(arrow::ipc::SerializeRecordBatch(
                                                *batch, arrow::ipc::IpcWriteOptions::Defaults())));
  for (size_t sent = 0; std::cmp_less(sent, bytes->size()); sent += kChunkBytes) {
    requests.emplace_back().set_arrow_ipc(std::string_view(*bytes).substr(sent, kChunkBytes));
  }
  return requests;
}

v1::IngestRequest ChunkEncoder::End() {
  v1::IngestRequest request;
  request.set_arrow_ipc(std::string("\xFF\xFF\xFF\xFF\0\0\0\0", 8));
  return request;
}

}  // namespace muster
