#include "coordinator/scheduling/auto_placement.h"

#include "coordinator/service/auth.h"
#include "gmock/gmock.h"
#include "tests/expect.h"

namespace muster {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr int64_t kLong = 1'000'000;

v1::Timing TimingOf(const std::string& device, int workers, double seconds) {
  v1::Timing timing;
  timing.set_device(device);
  timing.set_workers(workers);
  timing.set_step_seconds(seconds);
  return timing;
}

v1::Placed OnCpu(const std::map<int, double>& seconds) {
  v1::Placed placed;
  placed.set_device("cpu");
  for (const auto& [workers, time] : seconds) AddTiming(TimingOf("cpu", workers, time), placed);
  return placed;
}

TEST(TuningTest, DoublesTheWorkersWhileThatPays) {
  EXPECT_EQ(ChooseWorkers(OnCpu({}), 6, kLong).workers, 1);
  EXPECT_EQ(ChooseWorkers(OnCpu({{1, 0.1}}), 6, kLong).workers, 2);
  EXPECT_EQ(ChooseWorkers(OnCpu({{1, 0.1}, {2, 0.06}}), 6, kLong).workers, 4);
  EXPECT_EQ(ChooseWorkers(OnCpu({{1, 0.1}, {2, 0.06}, {4, 0.04}}), 6, kLong).workers, 6);
  const WorkerChoice back = ChooseWorkers(OnCpu({{1, 0.1}, {2, 0.06}, {4, 0.058}}), 6, kLong);
  EXPECT_EQ(back.workers, 2);
  EXPECT_THAT(back.reason, HasSubstr("not faster"));
}

TEST(TuningTest, ChoosesAmongTheWorkersThatAreFree) {
  EXPECT_EQ(ChooseWorkers(OnCpu({{1, 0.1}, {2, 0.06}, {3, 0.07}, {4, 0.04}}), 3, kLong).workers, 2);
}

TEST(TuningTest, DoesNotTryMoreForAShortStepOrAShortJob) {
  EXPECT_THAT(ChooseWorkers(OnCpu({{1, 40e-6}}), 4, kLong).reason, HasSubstr("step is too short"));
  EXPECT_THAT(ChooseWorkers(OnCpu({{1, 0.01}}), 4, 5).reason, HasSubstr("too little of the job"));
}

TEST(TuningTest, TakesTheFasterDeviceUnlessOneIsAskedFor) {
  v1::Placed placed = OnCpu({{1, 0.001}});
  EXPECT_EQ(ChooseDevice("", "cuda", placed), std::nullopt);
  EXPECT_THAT(placed.reason(), HasSubstr("no other device"));
  AddTiming(TimingOf("cuda", 1, 0.002), placed);
  ChooseDevice("", "cuda", placed);
  EXPECT_EQ(placed.device(), "cpu");
  EXPECT_THAT(ChooseDevice("cuda", "cuda", placed), Optional(HasSubstr("2 ms on cuda")));
  EXPECT_EQ(placed.device(), "cuda");
  AddTiming(TimingOf("cuda", 1, 0.0005), placed);
  EXPECT_EQ(ChooseDevice("cuda", "cuda", placed), std::nullopt);
  ChooseDevice("", "cuda", placed);
  EXPECT_EQ(placed.device(), "cuda");
}

TEST(TuningTest, WarnsOnlyOfAGroupThatOneWorkerWouldBeatByFar) {
  EXPECT_THAT(WarnIfGroupIsSlow(TimingOf("cpu", 2, 400e-6), 380e-6),
              Optional(HasSubstr("about 40 µs")));
  EXPECT_EQ(WarnIfGroupIsSlow(TimingOf("cpu", 2, 0.010), 0.005), std::nullopt);
}

TEST(VersionTest, AClientMayBeOlderAndAWorkerMustMatch) {
  for (const char* caller : {"client/1.9.0", "client/1.10.7", "worker/1.10.0"}) {
    EXPECT_TRUE(CheckCaller(caller, "1.10.2").ok()) << caller;
  }
  EXPECT_TRUE(FailsWith(CheckCaller("client/1.11.0", "1.10.2"), "Upgrade the coordinator"));
  EXPECT_TRUE(FailsWith(CheckCaller("worker/2.0.0", "1.10.2"), "Upgrade the coordinator"));
  EXPECT_TRUE(FailsWith(CheckCaller("worker/1.9.0", "1.10.2"), "Upgrade the worker"));
}

}  // namespace
}  // namespace muster
