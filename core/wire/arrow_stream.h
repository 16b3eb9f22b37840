#pragma once

#include <memory>
#include <string>

#include "core/base/status.h"

namespace arrow {
class RecordBatch;
class Schema;
class Status;
}  // namespace arrow

// Reading Arrow IPC streams, and turning Arrow's errors into statuses.
namespace muster {

// Converts Arrow's status. Its errors are nearly always about its input, so they become
// INVALID_ARGUMENT, unless memory ran out.
absl::Status FromArrow(const arrow::Status& status);

// Converts an arrow::Result, with its error as FromArrow gives it.
template <typename Result>
auto FromArrowResult(Result result) -> absl::StatusOr<typename Result::ValueType> {
  if (!result.ok()) return FromArrow(result.status());
  return std::move(result).ValueUnsafe();
}

// Decodes an Arrow IPC stream from bytes that are cut anywhere. Unlike Arrow's own readers, it
// tells a truncated stream from one that has ended. One thread at a time may call it.
class ArrowStream {
 public:
  ArrowStream();
  ~ArrowStream();

  absl::Status Consume(std::string bytes);
  // Returns null until the schema has arrived.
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
