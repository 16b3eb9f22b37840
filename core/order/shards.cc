#include "core/order/shards.h"

#include <algorithm>
#include <numeric>

#include "core/base/hash.h"

namespace muster {

Shards::Shards(std::span<const int64_t> run_sizes, uint64_t seed)
    : key_(StreamKey(seed, Stream::kShards)) {
  std::vector<int64_t> runs;
  for (int64_t run = 0; run < std::ssize(run_sizes); ++run) {
    if (run_sizes[run] > 0) runs.push_back(run);
  }
  const int64_t samples = std::reduce(run_sizes.begin(), run_sizes.end());
  // Runs are dealt like cards. Shards must be of exact lengths, so what overfills one starts the
  // next.
  int shard = 0;
  int64_t room = Before(samples, shard);
  for (size_t hand = 0; hand < kShards; ++hand) {
    for (size_t i = hand; i < runs.size(); i += kShards) {
      for (Range taken; taken.end < run_sizes[runs[i]]; room -= taken.size()) {
        if (room == 0) room = Before(samples, ++shard);
        taken = {taken.end, std::min(run_sizes[runs[i]], taken.end + room)};
        pieces_.at(shard).push_back({runs[i], taken});
      }
    }
  }
  for (std::vector<Piece>& pieces : pieces_) std::ranges::sort(pieces, {}, &Piece::run);
}

std::vector<Shards::ShuffleBuffer> Shards::Buffers(int64_t pass, int shard) const {
  const std::vector<Piece>& pieces = pieces_.at(shard);
  const uint64_t key = Draw(Draw(key_, pass), shard);
  const int64_t count = (std::ssize(pieces) + kPiecesPerBuffer - 1) / kPiecesPerBuffer;
  std::vector<ShuffleBuffer> buffers(count);
  // Each stretch of `count` neighbouring pieces gives one to each buffer.
  for (int64_t first = 0; first < std::ssize(pieces); first += count) {
    const Permutation deal(count, Draw(key, count + first));
    for (int64_t i = first; i < std::min(first + count, std::ssize(pieces)); ++i) {
      buffers[deal(i - first)].pieces.push_back(pieces[i]);
    }
  }
  int64_t offset = 0;
  for (uint64_t index = 0; ShuffleBuffer& buffer : buffers) {
    buffer.shard = shard;
    buffer.key = Draw(key, index++);
    buffer.offsets.begin = offset;
    for (const Piece& piece : buffer.pieces) offset += piece.samples.size();
    buffer.offsets.end = offset;
  }
  return buffers;
}

}  // namespace muster
