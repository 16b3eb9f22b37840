#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "client/sources/source.h"
#include "client/submit/chunk_encoder.h"

namespace muster {

// A segment of a stream, ready to upload.
struct StreamPart {
  Range rows;
  bool ends = false;                // The stream has come to a clean end. There may be no rows.
  ChunkEncoder::Requests requests;  // The last is `complete`.
};

// Cuts a source into segments, by the count and the size of its rows and never by time. The first
// are short, so that training starts soon. docs/live-sources.md gives the sizes, and the Python
// package cuts alike. It owns the source, which must be started. One thread at a time may call it.
class StreamCutter {
 public:
  // `rows` is the job's data.segment_rows.
  StreamCutter(std::unique_ptr<Source> source, std::optional<int64_t> rows)
      : source_(std::move(source)), rows_(rows) {}

  // It fails with CANCELLED soon after `stop` is requested, unless the source is waiting.
  absl::StatusOr<StreamPart> Next(const std::stop_token& stop);

 private:
  std::unique_ptr<Source> source_;
  std::optional<int64_t> rows_;
  int64_t taken_ = 0;
  const Chunk* chunk_ = nullptr;
  Range rest_;  // The rows of `chunk_` that no segment has yet.
};

}  // namespace muster
