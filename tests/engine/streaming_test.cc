// Samples that are read ahead instead of held.

#include <set>

#include "core/order/shards.h"
#include "engine/samples/streamed_samples.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

class StreamingTest : public testing::Test {
 protected:
  static constexpr int kRuns = 1500;
  static constexpr int kRunRows = 11;
  static constexpr Range kTwoPasses = {0, int64_t{2} * kRuns* kRunRows};

  // Each sample's one number is its id. `read_` gets the runs, once the samples are gone.
  Runs MakeRuns() {
    return {{.numbers = 1},
            std::vector<int64_t>(kRuns, kRunRows),
            [this](int64_t run, EncodedRows& rows) {
              read_.insert(run);
              rows = {.targets = std::vector<float>(kRunRows)};
              for (int64_t id = run * kRunRows; id < (run + 1) * kRunRows; ++id) {
                rows.ids.push_back(id);
                rows.numbers.push_back(static_cast<float>(id));
              }
              return run == broken_run_ ? absl::DataLossError("rot") : absl::OkStatus();
            }};
  }

  // Sets the ids that one member has, at the positions `stretch` of two passes.
  static void ReadShards(Samples& samples, int rank, int size, Range stretch,
                         std::vector<uint64_t>& order) {
    ReadPosition place{
        {0, samples.size()}, stretch.begin % samples.size(), stretch.begin / samples.size()};
    for (int shard = 0; shard < Shards::kShards; ++shard)
      place.shards[shard] = Shards::OwnerOf(shard, size) == rank;
    samples.Seek(place);
    order.resize(kTwoPasses.end);
    Batch batch;
    for (int64_t at = stretch.begin; at < stretch.end; ++at) {
      const int64_t position = at % samples.size();
      if (position == 0) samples.BeginPass(at / samples.size());
      if (!place.shards[position % Shards::kShards]) continue;
      Must(samples.Gather({&position, 1}, batch));
      order[at] = batch.ids[0];
      ASSERT_EQ(*Must(batch.Find<float>(kNumbersArray, 1)), order[at]);
    }
  }

  void ReadShards(int rank, int size, std::vector<uint64_t>& order) {
    ReadShards(*StreamByShards(MakeRuns(), 0, 2), rank, size, kTwoPasses, order);
  }

  std::set<int64_t> read_;
  int64_t broken_run_ = -1;
};

TEST_F(StreamingTest, AnyNumberOfMembersGetTheSameOrderAndEachReadsOnlyItsShare) {
  std::vector<uint64_t> alone;
  ReadShards(0, 1, alone);
  EXPECT_EQ(std::set(alone.begin(), alone.begin() + std::ssize(alone) / 2).size(),
            kRuns * kRunRows);
  for (const int size : {2, 3}) {
    std::vector<uint64_t> together;
    for (int rank = 0; rank < size; ++rank) {
      read_.clear();
      ReadShards(rank, size, together);
      EXPECT_LT(read_.size(), 1.1 * kRuns / size);
    }
    EXPECT_EQ(together, alone);
  }
}

TEST_F(StreamingTest, MembersThatChangeMidPassGetTheSameOrder) {
  std::vector<uint64_t> alone;
  ReadShards(0, 1, alone);
  std::vector<uint64_t> together;
  for (int rank = 0; rank < 3; ++rank) {
    const auto samples = StreamByShards(MakeRuns(), 0, 2);
    for (int stretch = 0; stretch < 23; ++stretch) {
      const int size = 1 + stretch * stretch % 3 + stretch % 2;
      if (rank < size) ReadShards(*samples, rank, size, kTwoPasses.Part(stretch, 23), together);
    }
  }
  EXPECT_EQ(together, alone);
}

TEST_F(StreamingTest, AShareInOrderRepeatsAndTouchesNoOtherRun) {
  const Range share{20, 500};
  auto samples = StreamInOrder(MakeRuns());
  samples->Seek({share, 300});
  for (const int64_t first : {300, 20, 20}) {
    std::vector<int64_t> indexes(share.end - first);
    std::iota(indexes.begin(), indexes.end(), first);
    Batch batch;
    Must(samples->Gather(indexes, batch));
    EXPECT_EQ(batch.ids, std::vector<uint64_t>(indexes.begin(), indexes.end()));
  }
  samples.reset();
  EXPECT_EQ(std::pair(*read_.begin(), *read_.rbegin()), std::pair(int64_t{1}, int64_t{45}));
}

TEST_F(StreamingTest, AReadErrorReachesTheCaller) {
  broken_run_ = 1;
  const auto samples = StreamInOrder(MakeRuns());
  samples->Seek({{0, 30}});
  Batch batch;
  EXPECT_TRUE(FailsWith(samples->Gather(std::vector<int64_t>{0, 29}, batch), "rot"));
}

TEST(AucTest, HistogramsAgreeWithExactRanks) {
  std::mt19937 random(1);
  std::normal_distribution<double> noise;
  constexpr int64_t kSamples = 50'000;
  AreaUnderCurve exact;
  AreaUnderCurve binned;
  exact.Reset(2, kSamples, {0, kSamples});
  binned.Reset(2, AreaUnderCurve::kMostExactScores + 1, {0, kSamples});
  for (int sample = 0; sample < kSamples; ++sample) {
    const int label = sample % 2;
    const double second = 1 / (1 + std::exp(-label - noise(random)));
    for (AreaUnderCurve* auc : {&exact, &binned})
      auc->Add(std::array{1 - second, second}, label, 1 + sample % 3);
  }
  EXPECT_NEAR(exact.Value(), std::erfc(-0.5) / 2, 0.01);  // Normals one deviation apart.
  EXPECT_NEAR(binned.Value(), exact.Value(), 1e-6);
  EXPECT_NE(binned.sums().size(), exact.sums().size());
}

}  // namespace
}  // namespace muster
