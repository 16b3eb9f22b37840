#include "coordinator/jobs/feed.h"

#include <random>

#include "core/order/selection.h"
#include "core/wire/messages.h"
#include "core/wire/segments.h"
#include "tests/expect.h"

namespace muster {
namespace {

class FeedTest : public testing::Test {
 protected:
  FeedTest() {
    spec().mutable_data()->set_read("stream");
    spec().mutable_data()->set_repeat(true);
    spec().mutable_train()->set_batch_size(4);
    spec().mutable_train()->set_epochs(1000);
  }

  v1::JobSpec& spec() { return *plan_.mutable_spec(); }
  StepPlan Steps() const { return StepsOf(plan_, feed_.segments()); }

  // A segment's dataset is known by `name`, and has a byte for each row.
  void Give(const std::string& name, int64_t first_row, int64_t rows, bool ends = false) {
    SegmentOffer offer{.dataset = rows > 0 ? name : "",
                       .first_row = first_row,
                       .ends = ends,
                       .rows = rows,
                       .bytes = rows};
    offer.split.set_dataset(offer.dataset);
    offer.split.set_first_id(FirstIdOf(feed_, offer).value_or(0));
    *offer.split.mutable_ledger() = ToMessage(Selection::All(rows).Sum(offer.split.first_id()));
    TakeOffer(plan_, offer, feed_, notices_);
  }

  // Goes on from a checkpoint of a pass in its stored order, on a coordinator that holds no data.
  void ResumeElsewhere(int64_t step) {
    v1::CheckpointHeader checkpoint;
    *checkpoint.mutable_segments() = feed_.segments();
    checkpoint.mutable_progress()->set_step(step);
    *checkpoint.mutable_progress()->mutable_pass() =
        ToMessage(Selection::All(Steps().PositionOf(step)).Sum());
    feed_ = ResumedFeed(plan_, checkpoint, {}, [](const v1::Split&) { return false; });
  }

  v1::JobPlan plan_;
  v1::Feed feed_;
  std::vector<std::string> notices_;
};

TEST_F(FeedTest, HoweverPassesAreCutAndReleasedTheirStepsAreThoseOfWholePasses) {
  std::mt19937 random(0);
  for (const int64_t steps_per_epoch : {0, 1, 7}) {
    feed_.Clear();
    if (steps_per_epoch > 0) spec().mutable_train()->set_steps_per_epoch(steps_per_epoch);
    const StepPlan whole(
        {.samples = 26,
         .batch_size = 4,
         .epochs = 1000,
         .steps_per_epoch = steps_per_epoch > 0 ? std::optional(steps_per_epoch) : std::nullopt});
    for (int64_t step = 0, row = 0; step < 500;) {
      const int64_t rows = std::min(26 - row, static_cast<int64_t>(random() % 12));
      const bool ends = row + rows == 26 && random() % 2 == 0;
      Give(absl::StrCat(random()), row, rows, ends);
      row = ends ? 0 : row + rows;
      for (; step < Steps().known_steps(); ++step) {
        const StepPlan live = Steps();
        ASSERT_EQ(live.BatchOf(step), whole.BatchOf(step));
        ASSERT_EQ(live.PassOf(step + 1), whole.PassOf(step + 1));
        const int64_t begin = live.StepsOfEpoch(live.EpochOf(step)).begin;
        ASSERT_EQ(begin, whole.StepsOfEpoch(whole.EpochOf(step)).begin);
        ASSERT_EQ(live.SamplesBefore(begin), whole.SamplesBefore(begin));
        ReleaseBefore(plan_, step + 1, feed_);
      }
      ASSERT_LT(feed_.segments_size(), 20);
    }
  }
}

TEST_F(FeedTest, KeepsASegmentUntilTheBatchThatItHoldsBackIsTrainedOn) {
  Give("a", 0, 8);
  Give("b", 8, 8);
  EXPECT_FALSE(ReleaseBefore(plan_, 1, feed_));
  EXPECT_TRUE(ReleaseBefore(plan_, 2, feed_));
}

TEST_F(FeedTest, APassWithoutRowsIsAnError) {
  Give("a", 0, 8, /*ends=*/true);
  Give("", 0, 0, /*ends=*/true);
  EXPECT_THAT(feed_.error(), testing::HasSubstr("no rows to train on for pass 2"));
  EXPECT_EQ(Steps().known_steps(), 2);
}

TEST_F(FeedTest, ASourceThatBeginsAsBeforeSkipsToTheSegmentOfTheCheckpoint) {
  for (const int64_t row : {0, 10, 20}) Give(absl::StrCat("rows ", row), row, 10);
  const std::string before = feed_.segments(1).SerializeAsString();
  ResumeElsewhere(3);
  EXPECT_EQ(Steps().known_steps(), 3);
  Give("rows 0", 0, 10);
  EXPECT_EQ(feed_.next_row(), 10);
  Give("rows 10", 10, 10);
  EXPECT_EQ(feed_.segments().rbegin()->SerializeAsString(), before);
  EXPECT_THAT(notices_, testing::IsEmpty());
}

TEST_F(FeedTest, OtherRowsGoOnFromTheCheckpointWithIdsOfTheirOwn) {
  for (const int64_t row : {0, 10, 20}) Give(absl::StrCat("rows ", row), row, 10);
  ResumeElsewhere(3);
  Give("other rows", 0, 6, /*ends=*/true);
  const v1::Segment& last = *feed_.segments().rbegin();
  EXPECT_EQ(FromMessage(last.before()), Selection::All(12).Sum());
  EXPECT_EQ(last.split().first_id(), 20);
  EXPECT_EQ(Steps().BatchOf(4), (Range{16, 18}));
  EXPECT_EQ(notices_.size(), 1);
}

TEST_F(FeedTest, AsksForACheckpointRatherThanOutgrowTheStore) {
  for (const int64_t row : {0, 100, 200}) Give(absl::StrCat("rows ", row), row, 100);
  const auto orders = [&](int64_t step, int64_t room, bool starved = false) {
    const FeedOrders found =
        OrdersFor(plan_, feed_, {step, /*wanted=*/4, starved, room, /*budget=*/800});
    return std::pair(found.read, found.checkpoint_step);
  };
  EXPECT_EQ(orders(25, 500), std::pair(true, int64_t{0}));
  EXPECT_EQ(orders(50, 500), std::pair(true, int64_t{50}));
  EXPECT_EQ(orders(25, 100), std::pair(false, int64_t{25}));
  EXPECT_EQ(orders(0, 100, /*starved=*/true), std::pair(false, int64_t{50}));
  ReleaseBefore(plan_, 74, feed_);
  EXPECT_EQ(orders(74, 100), std::pair(false, int64_t{0}));
  EXPECT_EQ(orders(74, 100, /*starved=*/true), std::pair(true, int64_t{0}));
}

TEST_F(FeedTest, ReadsNoMoreOnceItHasAllTheJobsSteps) {
  spec().mutable_train()->set_max_steps(3);
  Give("a", 0, 12);
  EXPECT_TRUE(OrdersFor(plan_, feed_, {.wanted = 9, .room = 999, .budget = 999}).read);
  Give("b", 12, 1);
  EXPECT_FALSE(OrdersFor(plan_, feed_, {.wanted = 9, .room = 999, .budget = 999}).read);
}

}  // namespace
}  // namespace muster
