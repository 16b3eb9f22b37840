#include "core/wire/arrow_stream.h"

#include <deque>
#include <utility>

#include "arrow/buffer.h"
#include "arrow/ipc/reader.h"
#include "arrow/record_batch.h"
#include "core/base/limits.h"

namespace muster {
namespace {

constexpr std::string_view kBad = "bad Arrow stream";

class Collector : public arrow::ipc::Listener {
 public:
  arrow::Status OnRecordBatchDecoded(std::shared_ptr<arrow::RecordBatch> batch) override {
    batches.push_back(std::move(batch));
    return arrow::Status::OK();
  }

  std::deque<std::shared_ptr<arrow::RecordBatch>> batches;
};

}  // namespace

absl::Status FromArrow(const arrow::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsOutOfMemory()) return absl::ResourceExhaustedError(status.message());
  return Invalid(status.message());
}

struct ArrowStream::Decoder {
  std::shared_ptr<Collector> collector = std::make_shared<Collector>();
  arrow::ipc::StreamDecoder arrow{collector};

  std::shared_ptr<arrow::Buffer> input = arrow::Buffer::FromString("");
  int64_t taken = 0;  // The bytes of `input` that Arrow has consumed.

  bool ended() const { return arrow.next_required_size() == 0; }
};

ArrowStream::ArrowStream() : decoder_(std::make_unique<Decoder>()) {}
ArrowStream::~ArrowStream() = default;

absl::Status ArrowStream::Consume(std::string bytes) {
  bytes.insert(0, std::string_view(*decoder_->input).substr(std::exchange(decoder_->taken, 0)));
  decoder_->input = arrow::Buffer::FromString(std::move(bytes));
  return Decode();
}

// Decodes only up to the next batch, since a few compressed bytes may hold many batches.
absl::Status ArrowStream::Decode() {
  const std::shared_ptr<arrow::Buffer>& buffer = decoder_->input;
  int64_t& taken = decoder_->taken;
  // Arrow gets no more than it asks for at a time, because it would ignore what follows the end
  // marker.
  while (taken < buffer->size() && decoder_->collector->batches.empty()) {
    const int64_t wanted = decoder_->arrow.next_required_size();
    if (wanted <= 0) return Invalid(kBad, ": it goes on after its end");
    if (std::cmp_greater(wanted, kMaxArrowBatchBytes)) {
      return Invalid(kBad, ": a batch is over ", kMaxArrowBatchBytes >> 20,
                     " MiB; write smaller ones");
    }
    const int64_t size = std::min(wanted, buffer->size() - taken);
    MUSTER_RETURN_IF_ERROR(
        At(kBad, FromArrow(decoder_->arrow.Consume(arrow::SliceBuffer(buffer, taken, size)))));
    taken += size;
  }
  return absl::OkStatus();
}

std::shared_ptr<arrow::Schema> ArrowStream::schema() const { return decoder_->arrow.schema(); }

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ArrowStream::Pop() {
  MUSTER_RETURN_IF_ERROR(Decode());
  auto& batches = decoder_->collector->batches;
  if (batches.empty()) return nullptr;
  std::shared_ptr<arrow::RecordBatch> batch = std::move(batches.front());
  batches.pop_front();
  MUSTER_RETURN_IF_ERROR(At(kBad, FromArrow(batch->ValidateFull())));
  return batch;
}

absl::Status ArrowStream::CheckEnded() const {
  if (decoder_->ended()) return absl::OkStatus();
  return Invalid(kBad, ": it stops before its end marker, so its writer failed or was not closed");
}

}  // namespace muster
