#pragma once

#include <memory>
#include <string>

#include "core/base/status.h"

namespace arrow {
class RecordBatch;
class Schema;
class Status;
}  // namespace arrow

namespace muster {

// An error from Arrow, which is nearly always about its input.
absl::Status FromArrow(const arrow::Status& status);

// The same for an arrow::Result.
template <typename Result>
auto FromArrowResult(Result result) -> absl::StatusOr<typename Result::ValueType> {
  if (!result.ok()) return FromArrow(result.status());
  return std::move(result).ValueUnsafe();
}

// Decodes an Arrow IPC stream from bytes that are cut anywhere. Unlike Arrow's own readers, it does
// not take a stream that merely stops for one that has ended.
class ArrowStream {
 public:
  ArrowStream();
  ~ArrowStream();

  absl::Status Consume(std::string bytes);
  // Null until it has arrived.
  std::shared_ptr<arrow::Schema> schema() const;
  // The next batch that has arrived, validated, or null.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Pop();
  // Fails unless the end marker has arrived.
  absl::Status CheckEnded() const;

 private:
  struct Decoder;

  absl::Status Decode();

  std::unique_ptr<Decoder> decoder_;
};

}  // namespace muster
