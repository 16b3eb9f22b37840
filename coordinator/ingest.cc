#include "coordinator/ingest.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "arrow/array/array_binary.h"
#include "arrow/array/array_primitive.h"
#include "arrow/buffer.h"
#include "arrow/ipc/reader.h"
#include "arrow/record_batch.h"
#include "arrow/util/utf8.h"
#include "core/wire/block_format.h"

namespace muster {
namespace {

constexpr int64_t kCellsPerBlock = int64_t{1} << 18;
constexpr int kMaxColumns = 20'000;

using WordCodes = absl::flat_hash_map<std::string, int32_t>;
using Appender = void (*)(const arrow::Array&, Range, BlockColumn&, WordCodes&);

template <typename Array>
void AppendNumbers(const arrow::Array& array, Range rows, BlockColumn& column,
                   WordCodes& /*codes*/) {
  constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
  const auto& values = static_cast<const Array&>(array);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const double value = values.IsNull(row) ? kMissing : static_cast<double>(values.Value(row));
    column.numbers.push_back(std::isnan(value) ? kMissing : value);  // One NaN of the many.
  }
}

template <typename Array>
void AppendWords(const arrow::Array& array, Range rows, BlockColumn& column, WordCodes& codes) {
  const auto& values = static_cast<const Array&>(array);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    if (values.IsNull(row)) {
      column.codes.push_back(BlockColumn::kMissing);
      continue;
    }
    const auto [entry, added] = codes.try_emplace(values.GetView(row), codes.size());
    if (added) column.words.push_back(entry->first);
    column.codes.push_back(entry->second);
  }
}

// Null for a type that Muster does not take.
Appender AppenderFor(arrow::Type::type type) {
  using arrow::Type;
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
      {Type::DOUBLE, AppendNumbers<arrow::DoubleArray>},
      {Type::STRING, AppendWords<arrow::StringArray>},
      {Type::LARGE_STRING, AppendWords<arrow::LargeStringArray>}};
  const auto found = kAppenders.find(type);
  return found == kAppenders.end() ? nullptr : found->second;
}

absl::Status BadStream(const arrow::Status& status) {
  return status.ok() ? absl::OkStatus() : Invalid("bad Arrow stream: ", status.message());
}

}  // namespace

class Ingest::Cutter {
 public:
  explicit Cutter(const BlobStore& blobs) : blobs_(blobs) {
    manifest_.set_format_version(kDatasetFormatVersion);
  }

  absl::Status Consume(std::string bytes) {
    if (bytes.empty()) return absl::OkStatus();
    if (Ended()) return Invalid("bad Arrow stream: it goes on after its end");
    MUSTER_RETURN_IF_ERROR(
        BadStream(decoder_.Consume(arrow::Buffer::FromString(std::move(bytes)))));
    while (decoded_->num_record_batches() > 0) {
      MUSTER_RETURN_IF_ERROR(Append(*decoded_->PopRecordBatch()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Dataset> Finish() {
    if (!Ended()) return Invalid("bad Arrow stream: it stops before its end marker");
    if (block_.rows.end == 0) return Invalid("there are no rows");
    if (block_.rows.size() > 0) MUSTER_RETURN_IF_ERROR(StoreBlock());
    manifest_.set_rows(block_.rows.end);
    MUSTER_ASSIGN_OR_RETURN(std::string id, blobs_.Put(manifest_.SerializeAsString()));
    return Dataset{std::move(id), manifest_.rows()};
  }

 private:
  bool Ended() const { return decoder_.next_required_size() == 0; }

  absl::Status Begin(const arrow::Schema& schema) {
    if (schema.num_fields() == 0 || schema.num_fields() > kMaxColumns) {
      return Invalid("there are ", schema.num_fields(), " columns; Muster takes 1 to ",
                     kMaxColumns);
    }
    arrow::util::InitializeUTF8();
    absl::flat_hash_set<std::string> names;
    for (const auto& field : schema.fields()) {
      const std::string& name = field->name();
      if (!arrow::util::ValidateUTF8(name)) return Invalid("a column's name is not UTF-8");
      if (!names.insert(name).second) return Invalid("two columns are named \"", name, "\"");
      const arrow::Type::type type = field->type()->id();
      if (appenders_.emplace_back(AppenderFor(type)) == nullptr) {
        return Invalid("column \"", name, "\" has the type ", field->type()->ToString(),
                       "; send integers, floats, booleans or UTF-8");
      }
      v1::Column& column = *manifest_.add_columns();
      column.set_name(name);
      column.set_type(arrow::is_string(type) ? v1::COLUMN_TYPE_TEXT : v1::COLUMN_TYPE_NUMBER);
    }
    block_.columns.resize(appenders_.size());
    codes_.resize(appenders_.size());
    return absl::OkStatus();
  }

  absl::Status Append(const arrow::RecordBatch& batch) {
    if (appenders_.empty()) MUSTER_RETURN_IF_ERROR(Begin(*batch.schema()));
    MUSTER_RETURN_IF_ERROR(BadStream(batch.ValidateFull()));
    const int64_t block_rows = kCellsPerBlock / batch.num_columns();
    for (Range rows; rows.end < batch.num_rows();) {
      rows = {rows.end, std::min(batch.num_rows(), rows.end + block_rows - block_.rows.size())};
      for (int c = 0; c < batch.num_columns(); ++c) {
        appenders_[c](*batch.column(c), rows, block_.columns[c], codes_[c]);
      }
      block_.rows.end += rows.size();
      if (block_.rows.size() == block_rows) MUSTER_RETURN_IF_ERROR(StoreBlock());
    }
    return absl::OkStatus();
  }

  absl::Status StoreBlock() {
    MUSTER_ASSIGN_OR_RETURN(*manifest_.add_blocks(), blobs_.Put(EncodeBlock(block_)));
    block_.rows.begin = block_.rows.end;
    std::ranges::fill(block_.columns, BlockColumn());
    std::ranges::fill(codes_, WordCodes());
    return absl::OkStatus();
  }

  const BlobStore& blobs_;
  std::shared_ptr<arrow::ipc::CollectListener> decoded_ =
      std::make_shared<arrow::ipc::CollectListener>();
  arrow::ipc::StreamDecoder decoder_{decoded_};
  v1::Manifest manifest_;
  std::vector<Appender> appenders_;
  Block block_;
  std::vector<WordCodes> codes_;
};

Ingest::Ingest(const BlobStore& blobs) : cutter_(std::make_unique<Cutter>(blobs)) {}
Ingest::~Ingest() = default;

absl::Status Ingest::Consume(std::string bytes) { return cutter_->Consume(std::move(bytes)); }
absl::StatusOr<Ingest::Dataset> Ingest::Finish() { return cutter_->Finish(); }

}  // namespace muster
