#include "coordinator/storage/ingest.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "arrow/array/array_base.h"
#include "arrow/record_batch.h"
#include "arrow/util/utf8.h"
#include "coordinator/storage/arrow_columns.h"
#include "coordinator/storage/category_limits.h"
#include "core/base/limits.h"
#include "core/wire/arrow_stream.h"
#include "core/wire/dataset.h"

namespace muster {
namespace {

// The bytes of text at which a block ends. Changing this changes dataset ids.
constexpr int64_t kTextPerBlock = int64_t{1} << 20;
constexpr int kMaxBlocks = 1 << 20;

}  // namespace

class Ingest::BlockWriter {
 public:
  explicit BlockWriter(DatasetStore& store) : store_(store) { arrow::util::InitializeUTF8(); }

  absl::Status Consume(v1::IngestRequest& request) {
    if (draft_ == nullptr) {
      MUSTER_ASSIGN_OR_RETURN(draft_, store_.NewDraft());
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
      if (!std::exchange(has_schema_, true)) MUSTER_RETURN_IF_ERROR(Adopt(*batch->schema()));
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
  absl::Status Adopt(const arrow::Schema& schema) {
    if (builders_.empty()) MUSTER_RETURN_IF_ERROR(NameColumns(schema));
    const auto name_of = [](const ColumnBuilder& builder) { return builder.column.name; };
    if (!std::ranges::equal(schema.field_names(), builders_, {}, {}, name_of)) {
      return Invalid("a new stream has other columns than the first");
    }
    int64_t values = 0;
    for (int c = 0; ColumnBuilder& builder : builders_) {
      MUSTER_ASSIGN_OR_RETURN(const Column column, ColumnOf(*schema.field(c++)));
      if (builder.column.type == ColumnType::kNone) {
        if (column.width > 1) MUSTER_RETURN_IF_ERROR(StoreBlock());  // Rows now get wider.
        builder.column = column;
      } else if (column.type != ColumnType::kNone &&
                 (column.type != builder.column.type || column.width != builder.column.width)) {
        return Invalid("column \"", column.name, "\" changes its type in a new stream");
      }
      values += builder.column.width;
    }
    if (values > kMaxRowValues) {
      return Invalid("a row has ", values, " values; the limit is ", kMaxRowValues);
    }
    block_rows_ = std::max<int64_t>(1, kValuesPerBlock / values);
    return absl::OkStatus();
  }

  absl::Status Append(const arrow::RecordBatch& batch) {
    if (batch.num_rows() > kMaxRows - block_.rows.end) {
      return Invalid("there are over ", kMaxRows, " rows, which is the limit");
    }
    const arrow::ArrayVector& arrays = batch.columns();  // Each call visits every column.
    for (Range rows; rows.end < batch.num_rows();) {
      rows = {rows.end, std::min(batch.num_rows(), rows.end + block_rows_ - block_.rows.size())};
      // A block also ends with the row that brings its text to the limit.
      const auto ends = std::views::iota(rows.begin + 1, rows.end);
      rows.end = *std::ranges::partition_point(ends, [&](int64_t end) {
        return text_bytes_ + TextBytes(batch, {rows.begin, end}) < kTextPerBlock;
      });
      if (std::cmp_greater(TextBytes(batch, {rows.end - 1, rows.end}), kMaxRowBytes)) {
        return Invalid("row ", block_.rows.end + rows.size(), " is over ", kMaxRowBytes >> 20,
                       " MiB long");
      }
      text_bytes_ += TextBytes(batch, rows);
      for (size_t c = 0; c < arrays.size(); ++c) {
        builders_[c].Pad(block_.rows.size(), block_.columns[c]);
        builders_[c].Append(*arrays[c], rows, block_.columns[c]);
      }
      block_.rows.end += rows.size();
      if (block_.rows.size() == block_rows_ || text_bytes_ >= kTextPerBlock) {
        MUSTER_RETURN_IF_ERROR(StoreBlock());
      }
    }
    return absl::OkStatus();
  }

  absl::Status CountCategories(ColumnBuilder& builder, const BlockColumn& values) {
    if (!builder.distinct) return absl::OkStatus();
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
    text_bytes_ = 0;
    for (ColumnBuilder& builder : builders_) builder.codes.clear();
    return draft_->Append(EncodeBlock(block_, manifest_));
  }

  DatasetStore& store_;
  std::unique_ptr<DatasetStore::Draft> draft_;
  std::unique_ptr<ArrowStream> stream_ = std::make_unique<ArrowStream>();
  bool has_schema_ = false;  // Whether the current stream's schema has been read.
  absl::flat_hash_set<std::string> categorical_;
  size_t category_bytes_ = 0;
  v1::Manifest manifest_;
  std::vector<ColumnBuilder> builders_;
  int64_t block_rows_ = 0;
  Block block_;
  int64_t text_bytes_ = 0;  // The bytes of text in the current block.
};

Ingest::Ingest(DatasetStore& store) : writer_(std::make_unique<BlockWriter>(store)) {}
Ingest::~Ingest() = default;

absl::StatusOr<std::optional<v1::IngestResponse>> Ingest::Take(v1::IngestRequest request) {
  MUSTER_RETURN_IF_ERROR(writer_->Consume(request));
  if (!request.complete()) return std::nullopt;
  return writer_->Finish(request);
}

}  // namespace muster
