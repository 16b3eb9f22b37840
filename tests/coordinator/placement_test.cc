#include "coordinator/scheduling/placement.h"

#include "gtest/gtest.h"

namespace muster {
namespace {

using Members = std::vector<size_t>;

const Offer kIdle;

std::vector<Placement> Place(const std::vector<Demand>& queue, const std::vector<Offer>& workers) {
  return PlaceJobs(queue, workers);
}

TEST(PlacementTest, RunsJobsSideBySideAndQueuesTheRest) {
  const auto placed = Place({{2, 2}, {1, 1}, {1, 1}}, {kIdle, kIdle, kIdle});
  EXPECT_EQ(placed[0].members, (Members{0, 1}));
  EXPECT_EQ(placed[1].members, Members{2});
  EXPECT_EQ(placed[2].members, Members{});
  EXPECT_EQ(placed[2].reason, "it needs 1 worker, and other jobs hold 3 of 3");
}

TEST(PlacementTest, GivesEveryJobItsMinimumBeforeAnyGrows) {
  const auto placed = Place({{1, 8}, {2, 2}}, {kIdle, kIdle, kIdle, kIdle});
  EXPECT_EQ(placed[0].members, (Members{0, 3}));
  EXPECT_EQ(placed[1].members, (Members{1, 2}));
}

TEST(PlacementTest, ASmallJobCannotStarveAnOlderLargeOne) {
  const auto placed = Place({{1, 2, 1, {0}}, {2, 2}, {1, 1}}, {kIdle, kIdle});
  EXPECT_EQ(placed[0].members, Members{0}) << "nor can a running one that would grow";
  EXPECT_EQ(placed[1].reason, "it needs 2 workers, and other jobs hold 1 of 2");
  EXPECT_EQ(placed[2].members, Members{});
}

TEST(PlacementTest, AWaitingJobTakesTheNewestWorkersAboveOthersMinimums) {
  const auto placed =
      Place({{1, 9, 1, {0, 1, 2}}, {2, 9, 1, {3, 4, 5}}, {3, 3}}, std::vector(7, kIdle));
  EXPECT_EQ(placed[0].members, (Members{0, 1}));
  EXPECT_EQ(placed[1].members, (Members{3, 4}));
  EXPECT_EQ(placed[2].members, (Members{6, 5, 2}));
}

TEST(PlacementTest, TakesNoWorkerAwayUntilThatLetsAJobStart) {
  const auto placed = Place({{2, 9, 1, {0, 1, 2}}, {2, 2}}, std::vector(3, kIdle));
  EXPECT_EQ(placed[0].members, (Members{0, 1, 2}));
  EXPECT_EQ(placed[1].members, Members{});
}

TEST(PlacementTest, AJobDoesNotGrowOntoAWorkerThatItHasQuarantinedOrThatIsLeaving) {
  const auto placed = Place({{1, 9, 1, {0}, {1}}}, {kIdle, kIdle, {.usable = false}, kIdle});
  EXPECT_EQ(placed[0].members, (Members{0, 3}));
}

TEST(PlacementTest, AJobThatCouldNeverFitBlocksNobody) {
  const auto placed = Place({{3, 3}, {1, 1}}, {kIdle, kIdle});
  EXPECT_EQ(placed[0].reason, "it needs 3 workers, and the cluster has 2");
  EXPECT_EQ(placed[1].members, Members{0});
}

TEST(PlacementTest, UsesOnlyWorkersWithEnoughThreads) {
  const auto placed = Place({{1, 2, 4}, {1, 1, 16}}, {kIdle, {.threads = 8}});
  EXPECT_EQ(placed[0].members, Members{1});
  EXPECT_EQ(placed[1].reason, "it needs 1 worker with 16 threads, and the cluster has 0");
}

}  // namespace
}  // namespace muster
