// What a GPU needs of the path of a device, checked on the CPU by watching LibTorch.

#include <sstream>

#include "ATen/record_function.h"
#include "c10/core/CPUAllocator.h"
#include "engine/device/device_collective.h"
#include "gmock/gmock.h"
#include "tests/engine/fixtures.h"
#include "tests/engine/groups.h"

namespace muster {
namespace {

// Notes the operators of each run of captured work, with their shapes and their host values. A
// graph would freeze those, so they must never change.
class Recorder : public Device {
 public:
  using Run = std::vector<std::string>;

  Recorder() : Device("cpu") {}

  Work Capture(Work work) override {
    captured.emplace_back();
    return [this, work, index = captured.size() - 1] {
      current = &captured[index].emplace_back();
      const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(Begin, End)
                                                         .needsInputs(true)
                                                         .scopes({at::RecordScope::FUNCTION}));
      work();
      at::removeCallback(handle);
    };
  }

  std::vector<std::vector<Run>> captured;

 private:
  static std::unique_ptr<at::ObserverContext> Begin(const at::RecordFunction& call) {
    if (depth++ > 0) return nullptr;  // What an operator does inside depends on the device.
    std::ostringstream line;
    line << call.name();
    for (const c10::IValue& input : call.inputs()) {
      if (input.isTensor() && input.toTensor().defined()) line << " " << input.toTensor().sizes();
      if (input.isScalar() || input.isIntList()) line << " " << input;
    }
    current->push_back(line.str());
    return nullptr;
  }

  static void End(const at::RecordFunction& /*call*/, at::ObserverContext* /*context*/) { --depth; }

  static inline Run* current = nullptr;
  static inline int depth = 0;
};

TEST(ReplayTest, EveryStepIsTheSameOperatorsAndReadsNothingBack) {
  const auto device = std::make_shared<Recorder>();
  ASSERT_EQ(Must(CheckDevice(device, SmallModels())), "");
  TestJob job = BusyJob(53);
  job.fused = job.held = false;
  job.engine.settings.device = device;
  Must(job.Run().result.status());

  ASSERT_EQ(device->captured.size(), 3);
  for (const std::vector<Recorder::Run>& runs : device->captured) {
    ASSERT_GE(runs.size(), 12);
    EXPECT_THAT(runs.front(), testing::Contains(testing::StartsWith("aten::_fused_")));
    EXPECT_THAT(runs.front(), testing::Not(testing::Contains(testing::ContainsRegex(
                                  "aten::(item|_local_scalar_dense|is_nonzero|nonzero)"))));
    EXPECT_THAT(runs, testing::Each(runs.front()));
  }
}

// Refuses large blocks while it lives.
class ScarceMemory : public c10::Allocator {
 public:
  explicit ScarceMemory(size_t largest) : largest_(largest) { c10::SetCPUAllocator(this); }
  ~ScarceMemory() override { c10::SetCPUAllocator(c10::GetDefaultCPUAllocator()); }

  c10::DataPtr allocate(size_t bytes) override {
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= largest_, "out of memory");
    return c10::GetDefaultCPUAllocator()->allocate(bytes);
  }
  void copy_data(void* to, const void* from, size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  size_t largest_;
};

TEST(MemoryTest, RunningOutSplitsTheBatchAndGivesTheSameModel) {
  TestJob job = BusyJob(600);
  job.engine.model.hidden = {100};
  job.steps.batch_size = 500;
  job.validation = job.train;
  const TestJob::Outcome want = job.Run();

  std::vector<std::string> notices;
  job.fused = false;
  job.engine.settings.device = std::make_shared<Device>("cpu");
  job.engine.settings.notify = [&](const std::string& notice) { notices.push_back(notice); };
  const ScarceMemory scarce(110'000);  // Dropout takes 800 bytes a row.
  const TestJob::Outcome got = job.Run();
  Must(got.result.status());
  EXPECT_THAT(notices, testing::ElementsAre(testing::HasSubstr("now takes 250 at a time"),
                                            testing::HasSubstr("now takes 125 at a time")));
  EXPECT_TRUE(Near(got.weights, want.weights, 1e-3));
  EXPECT_NEAR(got.epochs.back().validation.value_or(Scores()).loss,
              want.epochs.back().validation.value_or(Scores()).loss, 1e-4);
}

// Gloo stands in for NCCL.
std::vector<std::unique_ptr<Collective>> ConnectOnDevice(const std::stop_token& stop = {}) {
  const auto rendezvous = std::make_shared<MemoryRendezvous>();
  return ForRanks(2, [&](int rank) {
    const GlooOptions options{rank, 2, "127.0.0.1", rendezvous, stop};
    return Must(JoinOnDevice(Must(ConnectGloo(options)), options, at::kCPU, GlooBackend(options)));
  });
}

TestJob DeviceJob() {
  TestJob job = BusyJob(53);
  job.fused = false;
  job.engine.settings.device = std::make_shared<Device>("cpu");
  return job;
}

TEST(DeviceCollectiveTest, ASurvivorLosesOnlyTheStepInProgress) {
  const TestJob job = DeviceJob();
  auto group = ConnectOnDevice();
  TestJob::Member survivor(job);
  auto leaving = std::async(std::launch::async, [&] {
    TestJob::Member member(job);
    member.outcome.stop_after = 10;
    member.Fit(*group[1]);
    group[1].reset();
  });
  EXPECT_TRUE(absl::IsUnavailable(survivor.Fit(*group[0]).result.status()));
  EXPECT_EQ(survivor.outcome.progress.step, 10);
  SoloCollective alone;
  EXPECT_TRUE(Near(survivor.Fit(alone).weights, BusyJob(53).Run().weights, 1e-3));
  leaving.get();
}

TEST(DeviceCollectiveTest, AStopEndsTheWaitForAFrozenPeerAndChangesNothing) {
  const std::stop_source stop;
  auto group = ConnectOnDevice(stop.get_token());
  TestJob::Member member(DeviceJob());
  const Tensors before = Must(member.engine->Export(Slot::kWeights));
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(member.Fit(*group[0]).result.status()));
  EXPECT_TRUE(member.outcome.weights == before);
}

}  // namespace
}  // namespace muster
