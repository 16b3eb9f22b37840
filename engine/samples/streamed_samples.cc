#include "engine/samples/streamed_samples.h"

#include <array>
#include <deque>
#include <utility>

#include "core/base/read_ahead.h"
#include "core/order/shards.h"

namespace muster {
namespace {

// Consecutive samples of a split or of a shard.
struct RowBuffer {
  int64_t pass = -1;
  int shard = 0;
  Range places;
  EncodedRows rows;

  bool Holds(int64_t place) const { return place >= places.begin && place < places.end; }
};

class OrderedSamples : public Samples {
 public:
  explicit OrderedSamples(Runs runs) : runs_(std::move(runs)), starts_(runs_.Starts()) {}

  int64_t size() const override { return starts_.back(); }
  double waited() const override { return waited_ + (reader_ ? reader_->waited() : 0); }

  void Seek(const ReadPosition& place) override {
    std::vector<int64_t> cycle = runs_.Covering(place.share);
    // The reader wraps around to the share's start by itself.
    if (reader_ && cycle == cycle_ && place.next == place.share.begin) return;
    waited_ = waited();
    reader_.reset();
    cycle_ = std::move(cycle);
    announced_ = read_ = cycle_.size() - runs_.Covering({place.next, place.share.end}).size();
    reader_ = std::make_unique<ReadAhead<RowBuffer>>(kRunsAhead, [this] { return ReadNext(); });
  }

  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    const RowCopier copier(runs_.shape, std::ssize(indexes), batch);
    for (int64_t place = 0; const int64_t index : indexes) {
      while (!held_.Holds(index)) {
        MUSTER_ASSIGN_OR_RETURN(held_, reader_->Next());
      }
      copier.Copy(held_.rows, index - held_.places.begin, place++);
    }
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kRunsAhead = 16;
  static constexpr size_t kRunsOnTheirWay = 4;

  absl::StatusOr<std::optional<RowBuffer>> ReadNext() {
    if (cycle_.empty()) return std::nullopt;
    while (announced_ < read_ + kRunsOnTheirWay)
      runs_.announce(cycle_[announced_++ % cycle_.size()]);
    const int64_t run = cycle_[read_++ % cycle_.size()];
    RowBuffer stretch{.places = {starts_[run], starts_[run + 1]}};
    MUSTER_RETURN_IF_ERROR(runs_.read(run, stretch.rows));
    return stretch;
  }

  const Runs runs_;
  const std::vector<int64_t> starts_;
  // The read-ahead thread's state.
  std::vector<int64_t> cycle_;
  size_t announced_ = 0;
  size_t read_ = 0;
  // The calling thread's state.
  RowBuffer held_;
  double waited_ = 0;  // The seconds spent waiting for earlier readers.
  std::unique_ptr<ReadAhead<RowBuffer>> reader_;
};

class ShardSamples : public Samples {
 public:
  ShardSamples(Runs runs, uint64_t seed, int64_t passes)
      : runs_(std::move(runs)),
        passes_(passes),
        shards_(runs_.sizes, seed),
        size_(runs_.Starts().back()) {}

  int64_t size() const override { return size_; }
  double waited() const override { return waited_ + (reader_ ? reader_->waited() : 0); }

  void Seek(const ReadPosition& place) override {
    waited_ = waited();
    reader_.reset();
    place_ = place;
    planned_.clear();
    planned_passes_ = pass_ = place.pass;
    // The buffers in use stay, so that a change of members reads only the shards that are new.
    for (int shard = 0; shard < Shards::kShards; ++shard) {
      RowBuffer& buffer = held_.at(shard);
      const int64_t offset = Shards::Before(place.next, shard);
      if (!place.shards[shard] || buffer.pass != pass_ || !buffer.Holds(offset)) buffer = {};
      first_offsets_.at(shard) = std::max(offset, buffer.places.end);
    }
    // The shards' buffers run out together, so each needs its next one ready.
    reader_ = std::make_unique<ReadAhead<RowBuffer>>(std::max<size_t>(1, place.shards.count()),
                                                     [this] { return ReadNext(); });
  }

  void BeginPass(int64_t pass) override { pass_ = pass; }

  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    const RowCopier copier(runs_.shape, std::ssize(indexes), batch);
    for (int64_t place = 0; const int64_t position : indexes) {
      const RowBuffer& buffer = held_[position % Shards::kShards];
      const int64_t offset = position / Shards::kShards;
      while (buffer.pass != pass_ || !buffer.Holds(offset)) {
        MUSTER_ASSIGN_OR_RETURN(RowBuffer next, reader_->Next());
        held_[next.shard] = std::move(next);
      }
      copier.Copy(buffer.rows, offset - buffer.places.begin, place++);
    }
    return absl::OkStatus();
  }

 private:
  // Lists this member's buffers of the next pass, in the order in which they are first needed.
  void PlanPass() {
    for (int shard = 0; shard < Shards::kShards; ++shard) {
      if (!place_.shards[shard]) continue;
      for (Shards::ShuffleBuffer& buffer : shards_.Buffers(planned_passes_, shard)) {
        if (planned_passes_ > place_.pass || buffer.offsets.end > first_offsets_.at(shard)) {
          planned_.push_back(std::move(buffer));
        }
      }
    }
    std::ranges::sort(planned_, {}, &Shards::ShuffleBuffer::first_position);
    ++planned_passes_;
  }

  // Rows are put in their shuffled places here, so that the training thread reads them in order.
  absl::StatusOr<std::optional<RowBuffer>> ReadNext() {
    while (planned_.empty() && planned_passes_ < passes_ && place_.shards.any()) PlanPass();
    if (planned_.empty()) return std::nullopt;
    const Shards::ShuffleBuffer buffer = std::move(planned_.front());
    planned_.pop_front();
    RowBuffer stretch{planned_passes_ - 1, buffer.shard, buffer.offsets};
    const RowCopier copier(runs_.shape, buffer.offsets.size(), stretch.rows);
    const Permutation places = buffer.Shuffle();
    for (const Shards::Piece& piece : buffer.pieces) runs_.announce(piece.run);
    for (int64_t index = 0; const Shards::Piece& piece : buffer.pieces) {
      MUSTER_RETURN_IF_ERROR(runs_.read(piece.run, run_));
      for (int64_t row = piece.samples.begin; row < piece.samples.end; ++row) {
        copier.Copy(run_, row, places(index++));
      }
    }
    return stretch;
  }

  const Runs runs_;
  const int64_t passes_;
  const Shards shards_;
  const int64_t size_;
  // The read-ahead thread's state.
  ReadPosition place_;
  std::array<int64_t, Shards::kShards> first_offsets_{};  // Where each shard's first pass resumes.
  int64_t planned_passes_ = 0;
  std::deque<Shards::ShuffleBuffer> planned_;
  EncodedRows run_;
  // The calling thread's state.
  int64_t pass_ = 0;
  std::array<RowBuffer, Shards::kShards> held_;
  double waited_ = 0;  // The seconds spent waiting for earlier readers.
  std::unique_ptr<ReadAhead<RowBuffer>> reader_;
};

}  // namespace

std::unique_ptr<Samples> StreamInOrder(Runs runs) {
  return std::make_unique<OrderedSamples>(std::move(runs));
}

std::unique_ptr<Samples> StreamByShards(Runs runs, uint64_t seed, int64_t passes) {
  return std::make_unique<ShardSamples>(std::move(runs), seed, passes);
}

}  // namespace muster
