#include "coordinator/storage/ingest.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "arrow/array/array_base.h"
#include "arrow/record_batch.h"
#include "arrow/type_traits.h"
#include "arrow/util/utf8.h"
#include "coordinator/storage/arrow_columns.h"
#include "coordinator/storage/category_limits.h"
#include "core/base/limits.h"
#include "core/image/decode.h"
#include "core/wire/arrow_stream.h"
#include "core/wire/dataset.h"

namespace muster {
namespace {

// The bytes of text at which a block ends. Changing this changes dataset ids.
constexpr int64_t kTextPerBlock = int64_t{1} << 20;
// A byte of an image counts as this many of text, because a worker holds many blocks to shuffle.
constexpr int64_t kImageByteWeight = 4;
constexpr int kMaxBlocks = 1 << 20;

}  // namespace

class Ingest::BlockWriter {
 public:
  explicit BlockWriter(DatasetStore& store) : store_(store) { arrow::util::InitializeUTF8(); }

  absl::Status Consume(v1::IngestRequest& request) {
    if (draft_ == nullptr) {
      MUSTER_ASSIGN_OR_RETURN(draft_, store_.NewDraft());
      images_checked_ = request.images_checked();
      categorical_.insert(request.categorical().begin(), request.categorical().end());
    } else if (request.new_stream()) {
      MUSTER_RETURN_IF_ERROR(stream_->CheckEnded());
      stream_ = std::make_unique<ArrowStream>();
      has_schema_ = false;
    }
    MUSTER_RETURN_IF_ERROR(stream_->Consume(std::move(*request.mutable_arrow_ipc())));
    while (true) {
      MUSTER_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::RecordBatch> batch, stream_->Pop());
      if (batch == nullptr) return absl::OkStatus();
      if (!std::exchange(has_schema_, true)) MUSTER_RETURN_IF_ERROR(Adopt(*batch));
      if (!images_checked_) MUSTER_RETURN_IF_ERROR(CheckImagesOf(*batch));
      MUSTER_RETURN_IF_ERROR(Append(*batch));
    }
  }

  absl::StatusOr<v1::IngestResponse> Finish(const v1::IngestRequest& last) {
    MUSTER_RETURN_IF_ERROR(stream_->CheckEnded());
    if (block_.rows.end == 0) return Invalid("there are no rows");
    MUSTER_RETURN_IF_ERROR(StoreBlock());
    for (const ColumnBuilder& builder : builders_)
      *manifest_.add_columns() = ToMessage(builder.column);
    v1::IngestResponse response;
    MUSTER_ASSIGN_OR_RETURN(*response.mutable_dataset(),
                            draft_->Commit(manifest_.SerializeAsString()));
    response.set_rows(manifest_.rows());
    *response.mutable_columns() = manifest_.columns();
    *response.mutable_notices() = last.notices();
    if (last.has_detected()) *response.mutable_detected() = last.detected();
    if (!last.fingerprint().empty()) {
      MUSTER_RETURN_IF_ERROR(store_.RecordUpload(last.fingerprint(), response));
    }
    return response;
  }

 private:
  absl::Status NameColumns(const arrow::Schema& schema) {
    if (schema.num_fields() == 0 || schema.num_fields() > kMaxColumns) {
      return Invalid("there are ", schema.num_fields(), " columns; Muster takes 1 to ",
                     kMaxColumns);
    }
    absl::flat_hash_set<std::string> names;
    for (const std::string& name : schema.field_names()) {
      if (!names.insert(name).second) return Invalid("two columns are named \"", name, "\"");
      ColumnBuilder& builder = builders_.emplace_back(ColumnBuilder{.column = {name}});
      if (categorical_.contains(name)) builder.distinct.emplace();
    }
    block_.columns.resize(builders_.size());
    return absl::OkStatus();
  }

  // Merges the types of a new stream's columns with those of the earlier streams.
  absl::Status Adopt(const arrow::RecordBatch& batch) {
    const arrow::Schema& schema = *batch.schema();
    if (builders_.empty()) MUSTER_RETURN_IF_ERROR(NameColumns(schema));
    const auto name_of = [](const ColumnBuilder& builder) { return builder.column.name; };
    if (!std::ranges::equal(schema.field_names(), builders_, {}, {}, name_of)) {
      return Invalid("a new stream has other columns than the first");
    }
    fixed_values_ = 0;
    ragged_.clear();
    for (int c = 0; c < schema.num_fields(); ++c) {
      MUSTER_ASSIGN_OR_RETURN(Column column, ColumnOf(*schema.field(c)));
      const bool ragged = schema.field(c)->type()->id() == arrow::Type::LIST;
      if (ragged) ragged_.push_back(c);
      if (ragged && batch.num_rows() > 0)
        column.width = static_cast<int>(std::max<int64_t>(1, ListValues(*batch.column(c), {0, 1})));
      Column& known = builders_[c].column;
      if (known.type == ColumnType::kNone) {
        if (column.width > 1) MUSTER_RETURN_IF_ERROR(StoreBlock());  // Rows now get wider.
        known = column;
      } else if (column.type != ColumnType::kNone && column.type != known.type) {
        return Invalid("column \"", column.name, "\" changes its type in a new stream");
      }
      if (!ragged) fixed_values_ += column.type == ColumnType::kNone ? known.width : column.width;
    }
    return absl::OkStatus();
  }

  absl::Status CheckImagesOf(const arrow::RecordBatch& batch) const {
    for (int c = 0; c < batch.num_columns(); ++c) {
      if (!arrow::is_binary(batch.column(c)->type_id())) continue;
      for (int64_t row = block_.rows.end;
           const auto& checked : CheckImages(ImagesOf(*batch.column(c), {0, batch.num_rows()}))) {
        ++row;
        if (!checked.ok())
          return Invalid("row ", row, ", column \"", batch.column_name(c), "\": the image ",
                         checked.status().message());
      }
    }
    return absl::OkStatus();
  }

  int64_t ValuesOf(const arrow::RecordBatch& batch, Range rows) const {
    int64_t values = fixed_values_ * rows.size();
    for (const int c : ragged_)
      values += std::max(rows.size(), ListValues(*batch.columns()[c], rows));
    return values;
  }

  static int64_t WeightOf(const arrow::RecordBatch& batch, Range rows) {
    return TextBytes(batch, rows) + kImageByteWeight * ImageBytes(batch, rows);
  }

  // The rows from `begin` that the block has room for. It ends before a row that would take it past
  // its values, or with the row that brings its text to the limit.
  Range RowsThatFit(const arrow::RecordBatch& batch, int64_t begin) const {
    const auto ends = std::views::iota(begin + 1, batch.num_rows() + 1);
    const auto beyond = std::ranges::partition_point(ends, [&](int64_t end) {
      return values_ + ValuesOf(batch, {begin, end}) <= kValuesPerBlock &&
             text_bytes_ + WeightOf(batch, {begin, end - 1}) < kTextPerBlock;
    });
    return {begin, std::max(*beyond - 1, begin + (block_.rows.size() == 0 ? 1 : 0))};
  }

  absl::Status CheckRowSize(const arrow::RecordBatch& batch, int64_t row, int64_t number) const {
    if (const int64_t values = ValuesOf(batch, {row, row + 1}); values > kMaxRowValues) {
      return Invalid("a row has ", values, " values; the limit is ", kMaxRowValues);
    }
    for (const auto& [bytes, limit] :
         {std::pair(TextBytes(batch, {row, row + 1}), kMaxRowBytes),
          std::pair(ImageBytes(batch, {row, row + 1}), kMaxImageBytes)}) {
      if (std::cmp_greater(bytes, limit))
        return Invalid("row ", number, " is over ", limit >> 20, " MiB long");
    }
    return absl::OkStatus();
  }

  absl::Status Append(const arrow::RecordBatch& batch) {
    if (batch.num_rows() > kMaxRows - block_.rows.end) {
      return Invalid("there are over ", kMaxRows, " rows, which is the limit");
    }
    const arrow::ArrayVector& arrays = batch.columns();  // Each call visits every column.
    for (Range rows; rows.end < batch.num_rows();) {
      rows = RowsThatFit(batch, rows.end);
      if (rows.size() > 0)
        MUSTER_RETURN_IF_ERROR(CheckRowSize(batch, rows.end - 1, block_.rows.end + rows.size()));
      text_bytes_ += WeightOf(batch, rows);
      values_ += ValuesOf(batch, rows);
      for (size_t c = 0; c < arrays.size(); ++c) {
        builders_[c].Pad(block_.rows.size(), block_.columns[c]);
        builders_[c].Append(*arrays[c], rows, block_.columns[c]);
      }
      block_.rows.end += rows.size();
      if (rows.end < batch.num_rows()) MUSTER_RETURN_IF_ERROR(StoreBlock());
    }
    return absl::OkStatus();
  }

  absl::Status CountCategories(ColumnBuilder& builder, const BlockColumn& values) {
    if (!builder.distinct || builder.column.type == ColumnType::kImage) return absl::OkStatus();
    for (const std::string& word : values.words) {
      if (builder.distinct->insert(absl::HashOf(word)).second) category_bytes_ += word.size() + 2;
    }
    if (builder.distinct->size() > kMaxCategories) {
      return TooManyCategories(builder.column.name);
    }
    if (category_bytes_ <= kMaxSchemaBytes) return absl::OkStatus();
    return CategoryNamesTooLong(builder.column.name);
  }

  absl::Status StoreBlock() {
    if (block_.rows.size() == 0) return absl::OkStatus();
    if (manifest_.blocks_size() == kMaxBlocks) {
      return Invalid("the data takes over ", kMaxBlocks, " blocks, which is the limit");
    }
    for (size_t c = 0; c < builders_.size(); ++c) {
      builders_[c].Pad(block_.rows.size(), block_.columns[c]);
      MUSTER_RETURN_IF_ERROR(CountCategories(builders_[c], block_.columns[c]));
    }
    text_bytes_ = values_ = 0;
    std::vector<Column> columns;
    for (ColumnBuilder& builder : builders_) {
      builder.codes.clear();
      columns.push_back({.type = builder.column.type, .width = builder.column.width});
    }
    return draft_->Append(EncodeBlock(block_, manifest_, columns));
  }

  DatasetStore& store_;
  std::unique_ptr<DatasetStore::Draft> draft_;
  std::unique_ptr<ArrowStream> stream_ = std::make_unique<ArrowStream>();
  bool has_schema_ = false;  // Whether the current stream's schema has been read.
  absl::flat_hash_set<std::string> categorical_;
  size_t category_bytes_ = 0;
  v1::Manifest manifest_;
  std::vector<ColumnBuilder> builders_;
  bool images_checked_ = false;
  // The stream's columns of lists of any length, and the values that a row has in all the others.
  std::vector<int> ragged_;
  int64_t fixed_values_ = 0;
  Block block_;
  int64_t text_bytes_ = 0;  // The bytes of text in the current block.
  int64_t values_ = 0;
};

Ingest::Ingest(DatasetStore& store) : writer_(std::make_unique<BlockWriter>(store)) {}
Ingest::~Ingest() = default;

absl::StatusOr<std::optional<v1::IngestResponse>> Ingest::Take(v1::IngestRequest request) {
  MUSTER_RETURN_IF_ERROR(writer_->Consume(request));
  if (!request.complete()) return std::nullopt;
  return writer_->Finish(request);
}

}  // namespace muster
