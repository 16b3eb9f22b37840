#include "core/order/shards.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "gtest/gtest.h"

namespace muster {
namespace {

// The index in the split of the sample at each position of a pass.
std::vector<int64_t> OrderOfPass(const std::vector<int64_t>& sizes, int64_t pass) {
  std::vector<int64_t> starts(sizes.size() + 1);
  std::partial_sum(sizes.begin(), sizes.end(), starts.begin() + 1);
  std::vector<int64_t> order(starts.back(), -1);
  const Shards shards(sizes, 5);
  for (int shard = 0; shard < Shards::kShards; ++shard) {
    for (const Shards::ShuffleBuffer& buffer : shards.Buffers(pass, shard)) {
      const Permutation places = buffer.Shuffle();
      for (int64_t index = 0; const Shards::Piece& piece : buffer.pieces) {
        for (int64_t i = piece.samples.begin; i < piece.samples.end; ++i) {
          order.at(buffer.first_position() + places(index++) * Shards::kShards) =
              starts[piece.run] + i;
        }
      }
    }
  }
  return order;
}

TEST(ShardsTest, APassHasEverySampleOnceWhateverTheRuns) {
  std::mt19937 random(1);
  for (const int runs : {1, 2, 63, 64, 65, 700, 3000}) {
    std::vector<int64_t> sizes(runs);
    for (int64_t& size : sizes) size = random() % 4 == 0 ? 0 : static_cast<int64_t>(random() % 90);
    std::vector<int64_t> order = OrderOfPass(sizes, runs);
    std::ranges::sort(order);
    std::vector<int64_t> all(order.size());
    std::iota(all.begin(), all.end(), 0);
    ASSERT_EQ(order, all) << runs << " runs";
  }
}

TEST(ShardsTest, AShardKeepsItsSamplesButNotTheirOrderFromPassToPass) {
  const std::vector<int64_t> sizes(2000, 50);
  const std::vector<int64_t> first = OrderOfPass(sizes, 0);
  const std::vector<int64_t> second = OrderOfPass(sizes, 1);
  EXPECT_NE(first, second);
  const auto shard = [](const std::vector<int64_t>& order) {
    std::set<int64_t> samples;
    for (size_t position = 7; position < order.size(); position += Shards::kShards)
      samples.insert(order[position]);
    return samples;
  };
  EXPECT_EQ(shard(first), shard(second));
}

TEST(ShardsTest, MixesRowsThatAreSortedByLabel) {
  const std::vector<int64_t> order = OrderOfPass(std::vector<int64_t>(2560, 100), 0);
  for (auto batch = order.begin(); batch != order.end(); batch += 256) {
    const auto first_tenth =
        std::count_if(batch, batch + 256, [](int64_t i) { return i < 25'600; });
    ASSERT_NEAR(first_tenth, 25.6, 24);  // Five deviations of a true shuffle.
  }
}

}  // namespace
}  // namespace muster
