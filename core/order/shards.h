#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/range.h"
#include "core/order/permutation.h"

namespace muster {

// The shuffled order of a split that is too large to hold.
//
// The split comes in runs: its samples in each block. They are dealt once to shards, and position p
// of any pass is the (p / kShards)th sample of shard p % kShards. So a batch draws on every shard,
// and whoever owns a shard needs the same blocks in every pass. For each pass a shard is cut into
// buffers of a few runs, from evenly spaced parts of the file, and each buffer is permuted. A file
// sorted by label therefore gives mixed batches.
class Shards {
 public:
  static constexpr int kShards = 64;
  static constexpr int kPiecesPerBuffer = 8;

  // A run's samples, or at the end of a shard, some of them.
  struct Piece {
    int64_t run;
    Range samples;
  };

  struct ShuffleBuffer {
    int shard = 0;
    Range offsets;  // In its shard.
    std::vector<Piece> pieces;
    uint64_t key = 0;

    // Sends the pieces' samples, counted in their order, to their places in the buffer.
    Permutation Shuffle() const { return {offsets.size(), key}; }
    int64_t first_position() const { return offsets.begin * kShards + shard; }
  };

  // A run may be empty.
  Shards(std::span<const int64_t> run_sizes, uint64_t seed);

  // The rank of the member, among `members`, that reads a shard.
  static int OwnerOf(int shard, int members) { return shard % members; }

  // How many samples of `shard` come before `position`.
  static int64_t Before(int64_t position, int shard) {
    return (position + kShards - 1 - shard) / kShards;
  }

  // In order. None is empty.
  std::vector<ShuffleBuffer> Buffers(int64_t pass, int shard) const;

 private:
  uint64_t key_;
  std::array<std::vector<Piece>, kShards> pieces_;
};

}  // namespace muster
