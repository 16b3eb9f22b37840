#include "client/submit/stream_cutter.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "client/submit/upload.h"
#include "core/base/status.h"

namespace muster {
namespace {

// Changing these changes the order of a stream's samples.
constexpr int64_t kFirstSegmentRows = 8192;
constexpr int64_t kMostSegmentRows = 262'144;
constexpr int64_t kMostSegmentBytes = int64_t{64} << 20;

// The first of `rows`, up to the one that uses up `room`. It takes their bytes from `room`.
Range RowsWithin(const Chunk& chunk, Range rows, int64_t& room) {
  int64_t fixed = 0;
  std::vector<const ColumnValues*> varying;
  for (const ColumnValues& values : chunk.values) {
    if (values.ends.empty()) fixed += 8 * std::ssize(values.numbers) / chunk.rows;
    if (!values.ends.empty() || !values.texts.empty()) varying.push_back(&values);
  }
  int64_t row = rows.begin;
  for (; row < rows.end && room > 0; ++row) {
    room -= fixed;
    for (const ColumnValues* values : varying) {
      room -= values->ends.empty() ? std::ssize(values->texts[row])
                                   : 8 * std::ssize(values->NumbersOf({row, row + 1}, 1));
    }
  }
  return {rows.begin, row};
}

}  // namespace

absl::StatusOr<StreamPart> StreamCutter::Next(const std::stop_token& stop) {
  const int64_t end =
      taken_ + rows_.value_or(std::clamp(taken_, kFirstSegmentRows, kMostSegmentRows));
  StreamPart part{.rows = {taken_, taken_}};
  ChunkEncoder encoder;
  for (int64_t room = kMostSegmentBytes; part.rows.end < end && room > 0;) {
    if (stop.stop_requested()) return absl::CancelledError("stopped");
    if (rest_.size() == 0) {
      MUSTER_ASSIGN_OR_RETURN(chunk_, source_->Next());
      part.ends = chunk_ == nullptr;
      if (part.ends) break;
      rest_ = {0, chunk_->rows};
    }
    const Range rows = RowsWithin(
        *chunk_, {rest_.begin, std::min(rest_.end, rest_.begin + end - part.rows.end)}, room);
    MUSTER_ASSIGN_OR_RETURN(ChunkEncoder::Requests requests, encoder.Encode(*chunk_, rows));
    std::ranges::move(requests, std::back_inserter(part.requests));
    rest_.begin = rows.end;
    part.rows.end += rows.size();
  }
  taken_ = part.rows.end;
  part.requests.push_back(LastRequestOf(*source_));
  return part;
}

}  // namespace muster
