#include "engine/train/batch_sampler.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/order/sample_order.h"
#include "core/order/shards.h"
#include "engine/train/gradient_sum.h"

namespace muster {

void BatchSampler::Seek(int64_t step, const Collective& group) {
  rank_ = group.rank();
  members_ = group.size();
  next_ = filled_ = step;
  ReadPosition place{
      .share = {0, plan_.samples()}, .next = plan_.PositionOf(step), .pass = plan_.PassOf(step)};
  for (int shard = 0; shard < Shards::kShards; ++shard) place.shards[shard] = OwnsShard(shard);
  samples_.Seek(place);
}

absl::StatusOr<const BatchSampler::Slice*> BatchSampler::Next() {
  const int64_t end = std::min({next_ + std::ssize(slices_), plan_.steps(), plan_.known_steps()});
  for (; filled_ < end; ++filled_) {
    Slice& slice = slices_[filled_ % slices_.size()];
    Fill(filled_, slice);
    if (plan_.PositionOf(filled_) == 0) samples_.BeginPass(slice.pass);
    if (slices_.size() > 1) MUSTER_RETURN_IF_ERROR(samples_.Announce(slice.indexes));
  }
  return &slices_[next_++ % slices_.size()];
}

void BatchSampler::Fill(int64_t step, Slice& slice) const {
  const Range batch = plan_.BatchOf(step);
  slice.pass = plan_.PassOf(step);
  const Segment* segment = plan_.SegmentOf(step);
  const bool by_shards = segment != nullptr ? segment->by_shards : options_.by_shards;
  // Shards count their positions from their segment's first.
  const int64_t origin = segment != nullptr && by_shards ? segment->positions.begin : 0;
  const bool dealt = by_shards || options_.reproducible;
  const Range span = dealt ? batch : batch.Part(rank_, members_);
  slice.positions.clear();
  for (int64_t position = span.begin - origin; position < span.end - origin; ++position) {
    if (!dealt || OwnsShard(static_cast<int>(position % Shards::kShards)))
      slice.positions.push_back(position);
  }
  // Shards and segments are shuffled by their loaders, which take positions for indexes.
  const bool shuffle = options_.shuffle && !by_shards && segment == nullptr;
  const SampleOrder order(std::max<int64_t>(1, plan_.samples()), shuffle, options_.seed,
                          slice.pass);
  slice.indexes.resize(slice.positions.size());
  for (size_t i = 0; i < slice.positions.size(); ++i)
    slice.indexes[i] = origin + slice.positions[i];
  order.Apply(slice.indexes);
}

bool BatchSampler::OwnsShard(int shard) const {
  const int unit = options_.reproducible ? shard % MicroBatches(plan_.batch_size()) : shard;
  return Shards::OwnerOf(unit, members_) == rank_;
}

}  // namespace muster
