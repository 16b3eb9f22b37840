#include <unistd.h>

#include "absl/strings/numbers.h"
#include "arrow/array/builder_binary.h"
#include "arrow/array/builder_nested.h"
#include "arrow/array/builder_primitive.h"
#include "arrow/io/file.h"
#include "arrow/table.h"
#include "arrow/table_builder.h"
#include "client/predict/row_writer.h"
#include "core/data/dates.h"
#include "core/wire/arrow_stream.h"
#include "parquet/arrow/writer.h"

namespace muster {
namespace {

arrow::Status AppendText(const std::string& text, arrow::ArrayBuilder& column,
                         const TextType& type) {
  if (const std::optional<Date> date =
          type.times ? ParseDate(text, DayOrder::kDayFirst) : std::nullopt) {
    return static_cast<arrow::TimestampBuilder&>(column).Append(date->micros);
  }
  if (int64_t integer = 0; type.integers && absl::SimpleAtoi(text, &integer)) {
    return static_cast<arrow::Int64Builder&>(column).Append(integer);
  }
  if (double number = 0; type.numbers && absl::SimpleAtod(text, &number)) {
    return static_cast<arrow::DoubleBuilder&>(column).Append(number);
  }
  return text.empty() || type.numbers || type.times
             ? column.AppendNull()
             : static_cast<arrow::StringBuilder&>(column).Append(text);
}

// The RowWriter for Parquet.
class ParquetWriter : public RowWriter {
 public:
  ParquetWriter(std::string name, const Layout& layout)
      : name_(std::move(name)), types_(layout.types), list_(layout.list) {}

  absl::Status Open(int descriptor, const std::vector<std::string>& names) {
    arrow::FieldVector fields;
    for (size_t c = 0; c < names.size(); ++c) {
      const TextType type = c < types_.size() ? types_[c] : TextType{.integers = false};
      const auto number = type.integers ? arrow::int64() : arrow::float64();
      const auto other = type.times
                             ? arrow::timestamp(arrow::TimeUnit::MICRO, type.local ? "" : "UTC")
                             : arrow::utf8();
      fields.push_back(arrow::field(names[c], type.numbers ? number : other));
    }
    if (list_) fields.back() = fields.back()->WithType(arrow::list(arrow::float32()));
    const auto schema = arrow::schema(std::move(fields));
    return Attempt([&] {
      arrow::MemoryPool* pool = arrow::default_memory_pool();
      ARROW_ASSIGN_OR_RAISE(rows_, arrow::RecordBatchBuilder::Make(schema, pool));
      ARROW_ASSIGN_OR_RAISE(const auto sink, arrow::io::FileOutputStream::Open(dup(descriptor)));
      const auto properties =
          parquet::WriterProperties::Builder().compression(arrow::Compression::SNAPPY)->build();
      return parquet::arrow::FileWriter::Open(*schema, pool, sink, properties).Value(&file_);
    });
  }

  absl::Status Write(std::span<const std::string> texts, std::span<const double> numbers) override {
    constexpr size_t kRowGroupBytes = size_t{32} << 20;
    return Attempt([&] {
      int field = 0;
      for (const std::string& text : texts) {
        ARROW_RETURN_NOT_OK(AppendText(text, *rows_->GetField(field), types_[field]));
        ++field;
        bytes_ += text.size();
      }
      ARROW_RETURN_NOT_OK(AppendNumbers(field, numbers));
      bytes_ += sizeof(double) * (field + numbers.size());
      return bytes_ < kRowGroupBytes ? arrow::Status::OK() : WriteRowGroup();
    });
  }

  absl::Status Finish() override {
    return Attempt([&] {
      if (bytes_ > 0) ARROW_RETURN_NOT_OK(WriteRowGroup());
      return file_->Close();
    });
  }

 private:
  template <typename Call>
  absl::Status Attempt(const Call& call) const {
    return At(name_, FromArrow(call()));
  }

  arrow::Status AppendNumbers(int field, std::span<const double> numbers) {
    if (!list_) {
      for (const double number : numbers)
        ARROW_RETURN_NOT_OK(rows_->GetFieldAs<arrow::DoubleBuilder>(field++)->Append(number));
      return arrow::Status::OK();
    }
    auto* lists = rows_->GetFieldAs<arrow::ListBuilder>(field);
    ARROW_RETURN_NOT_OK(lists->Append());
    return static_cast<arrow::FloatBuilder*>(lists->value_builder())
        ->AppendValues(std::vector<float>(numbers.begin(), numbers.end()));
  }

  arrow::Status WriteRowGroup() {
    bytes_ = 0;
    ARROW_ASSIGN_OR_RAISE(const auto batch, rows_->Flush());
    ARROW_ASSIGN_OR_RAISE(const auto table, arrow::Table::FromRecordBatches({batch}));
    return file_->WriteTable(*table);
  }

  std::string name_;
  std::vector<TextType> types_;
  bool list_;
  std::unique_ptr<arrow::RecordBatchBuilder> rows_;
  size_t bytes_ = 0;
  std::unique_ptr<parquet::arrow::FileWriter> file_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowWriter>> RowWriter::Parquet(File& file, const Layout& layout) {
  auto writer = std::make_unique<ParquetWriter>(file.name(), layout);
  MUSTER_RETURN_IF_ERROR(writer->Open(file.descriptor(), layout.names));
  return writer;
}

}  // namespace muster
