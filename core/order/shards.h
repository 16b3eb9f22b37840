#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/order/permutation.h"

namespace muster {

// The sharded shuffle: the sample order of a split that is too large to hold in memory. It is
// immutable, so any thread may call it.
//
// A run is the split's samples in one block. The runs are dealt once to shards, and position p of
// any pass is the (p / kShards)th sample of shard p % kShards. So a batch draws on every shard, and
// whoever owns a shard needs the same blocks in every pass. For each pass a shard is cut into
// shuffle buffers of a few runs, from evenly spaced parts of the file, and each buffer is permuted.
// A file sorted by label therefore gives mixed batches.
class Shards {
 public:
  static constexpr int kShards = 64;
  static constexpr int kPiecesPerBuffer = 8;

  // The samples that a shard takes from one run: all of them, unless the run crosses into another
  // shard.
  struct Piece {
    int64_t run;
    Range samples;
  };

  // Some pieces of one shard, whose samples are shuffled together.
  struct ShuffleBuffer {
    int shard = 0;
    Range offsets;  // The buffer's positions within its shard.
    std::vector<Piece> pieces;
    uint64_t key = 0;

    // Maps a sample's index, counted through `pieces` in order, to its position in the buffer.
    Permutation Shuffle() const { return {offsets.size(), key}; }
    int64_t first_position() const { return offsets.begin * kShards + shard; }
  };

  // `run_sizes` has the number of samples in each run, which may be 0.
  Shards(std::span<const int64_t> run_sizes, uint64_t seed);

  // The rank of the member, among `members`, that reads a shard.
  static int OwnerOf(int shard, int members) { return shard % members; }

  // How many samples of `shard` come before `position`.
  static int64_t Before(int64_t position, int shard) {
    return (position + kShards - 1 - shard) / kShards;
  }

  // A shard's shuffle buffers for one pass, in the order of their use. None is empty.
  std::vector<ShuffleBuffer> Buffers(int64_t pass, int shard) const;

 private:
  uint64_t key_;
  std::array<std::vector<Piece>, kShards> pieces_;
};

}  // namespace muster
