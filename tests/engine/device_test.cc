// The path of a device. MUSTER_TEST_DEVICE names one, as in cuda:0; the default is the stand-in.

#include "engine/device/device.h"

#include <cstdlib>

#include "engine/train/step_timer.h"
#include "gmock/gmock.h"
#include "tests/engine/fixtures.h"
#include "tests/engine/groups.h"
#include "tests/stand_in/stand_in.h"

namespace muster {
namespace {

std::shared_ptr<Device> TestDevice() {
  const char* name = std::getenv("MUSTER_TEST_DEVICE");
  return name == nullptr ? stand_in::Open() : Must(OpenDevice(name));
}

TestJob OnDevice(TestJob job) {
  job.fused = false;
  job.engine.settings.device = TestDevice();
  return job;
}

void ExpectAlike(const TestJob::Outcome& got, const TestJob::Outcome& want, double tolerance) {
  Must(got.result.status());
  EXPECT_TRUE(Near(got.weights, want.weights, tolerance));
  EXPECT_EQ(got.progress.updates, want.progress.updates);
  ASSERT_EQ(got.epochs.size(), want.epochs.size());
  for (size_t i = 0; i < want.epochs.size(); ++i) {
    EXPECT_NEAR(got.epochs[i].train_loss(), want.epochs[i].train_loss(), tolerance);
    EXPECT_EQ(got.epochs[i].sums.passes.at(0).ledger, want.epochs[i].sums.passes.at(0).ledger);
    EXPECT_EQ(got.epochs[i].sums.lr, want.epochs[i].sums.lr);
  }
}

// The parameter says whether the samples may be kept on the device.
class DeviceStepsTest : public testing::TestWithParam<bool> {
 protected:
  static TestJob Job(int rows) {
    TestJob job = BusyJob(rows);
    job.held = GetParam();
    return job;
  }
};

INSTANTIATE_TEST_SUITE_P(HeldOrSent, DeviceStepsTest, testing::Bool());

TEST_P(DeviceStepsTest, TrainsAsTheFusedEngineDoesWithEachOptimizer) {
  for (const Optimizer type : {Optimizer::kSgd, Optimizer::kAdam, Optimizer::kAdamW}) {
    TestJob job = Job(53);
    job.engine.settings.optimizer = {type, type == Optimizer::kSgd ? 0.9 : 0, 0.01,
                                     /*clip_norm=*/0.5};
    ExpectAlike(OnDevice(job).Run(), job.Run(), 1e-3);
  }
}

TEST_P(DeviceStepsTest, GathersTheSamplesOnceIfItMayKeepThem) {
  EXPECT_EQ(OnDevice(Job(53)).Run().used.size(), GetParam() ? 53 : 3 * 53);
}

TEST_P(DeviceStepsTest, APlateauOfStepsSeesEachLossInTime) {
  TestJob job = Job(53);
  job.schedule = {
      .type = ScheduleConfig::Type::kPlateau, .lr = 0.01, .per_step = true, .gamma = 0.9};
  const TestJob::Outcome want = job.Run();
  ASSERT_GT(want.progress.plateau.cuts, 3);
  ExpectAlike(OnDevice(job).Run(), want, 1e-3);
}

TEST_P(DeviceStepsTest, CountsOnlyTheUpdatesThatItMakes) {
  TestJob job = Job(53);
  job.shuffle = false;
  job.skip_nonfinite = true;
  job.train.numbers[size_t{5} * 9] = INFINITY;          // In the second batch.
  std::fill_n(job.train.targets.begin() + 24, 8, NAN);  // All of the fourth is masked.
  job.engine.model.activation = Activation::kGelu;
  const TestJob::Outcome got = OnDevice(job).Run();
  EXPECT_EQ(got.progress.skipped, 3);
  EXPECT_EQ(got.progress.updates, 3 * 5);
  ExpectAlike(got, job.Run(), 1e-3);

  job.skip_nonfinite = false;
  EXPECT_TRUE(FailsWith(OnDevice(job).Run().result, "not finite at step 2"));
}

TEST_P(DeviceStepsTest, AStopAfterAnyStepLeavesAStateThatGoesOnTheSame) {
  const TestJob job = OnDevice(Job(53));
  const TestJob::Outcome want = job.Run();
  for (const int64_t last : {1, 2, 3, 7, 9}) {
    SoloCollective alone;
    TestJob::Member first(job);
    first.outcome.stop_after = last;
    ASSERT_TRUE(absl::IsCancelled(first.Fit(alone).result.status()));
    ASSERT_TRUE(first.trainer.whole());
    // It was ahead, except at the end of an epoch.
    EXPECT_EQ(first.outcome.progress.step, std::min(last + 3, (last + 6) / 7 * 7));
    TestJob::Member second(job);
    Must(second.trainer.Import(Must(first.trainer.Export())));
    EXPECT_TRUE(Near(second.Fit(alone).weights, want.weights, 1e-4)) << last;
  }
}

TEST_P(DeviceStepsTest, AGroupWithShortAndEmptySlicesTrainsAsOneMemberDoes) {
  const TestJob job = Job(49);  // A pass ends in a batch of one.
  const TestJob::Outcome want = job.Run();
  const auto group = Connect(3);
  const auto outcomes = ForRanks(3, [&](int rank) {
    const TestJob own = OnDevice(job);
    own.engine.settings.device->StopCapturing();  // A GPU takes one capture at a time.
    return own.Run(*group[rank]);
  });
  for (const TestJob::Outcome& outcome : outcomes) {
    ExpectAlike(outcome, want, 1e-3);
    EXPECT_TRUE(outcome.weights == outcomes.front().weights);
  }
}

TEST_P(DeviceStepsTest, Bf16IsNearFloat32AndNotTheSame) {
  TestJob job = OnDevice(Job(53));
  const TestJob::Outcome exact = job.Run();
  job.engine.settings.precision = Precision::kBf16;
  const TestJob::Outcome rough = job.Run();
  EXPECT_FALSE(Near(rough.weights, exact.weights, 1e-5));
  EXPECT_NEAR(rough.epochs.back().train_loss(), exact.epochs.back().train_loss(), 0.02);
}

Tensors Forecast(const TestRecurrent& config, bool fused) {
  const auto engine = Must(fused ? config.Fused(SupportedKernels().front()) : config.Reference());
  const auto samples = RecurrentModel(config.model, WindowSpec()).MakeSyntheticSamples(21);
  TestJob::Outcome observer;
  SoloCollective alone;
  Trainer trainer(
      {.plan = StepPlan({.samples = 21, .batch_size = 8, .epochs = 2}), .schedule = {.lr = 0.05}},
      {*engine, *samples, observer});
  return Must(trainer.Fit(alone, {})).weights;
}

TEST(DeviceForecastTest, EachCellAndHeadTrainsAsOnTheFusedEngine) {
  for (const auto& [cell, head] : {std::pair(Cell::kRnn, Head::kMse),
                                   {Cell::kGru, Head::kNegativeBinomial},
                                   {Cell::kLstm, Head::kNormal},
                                   {Cell::kLstm, Head::kStudentT}}) {
    TestRecurrent config{.model = {.inputs = 3,
                                   .embedded_columns = 1,
                                   .embedded_slots = 4,
                                   .cell = cell,
                                   .hidden = 6,
                                   .layers = 2,
                                   .dropout = 0.25F,
                                   .head = head,
                                   .training_steps = 4,
                                   .lags = {1}},
                         .settings = {.optimizer = {.type = Optimizer::kSgd}}};
    const Tensors want = Forecast(config, /*fused=*/true);
    config.settings.device = TestDevice();
    EXPECT_TRUE(Near(Forecast(config, /*fused=*/false), want, 1e-3));
    config.settings.precision = Precision::kBf16;
    EXPECT_TRUE(Near(Forecast(config, /*fused=*/false), want, 0.05));
  }
}

TEST(DeviceCheckTest, PassesASoundDevice) {
  const std::shared_ptr<Device> device = TestDevice();
  EXPECT_EQ(Must(CheckDevice(device, SmallModels())), "");
  EXPECT_TRUE(device->captures());
}

TEST(DeviceCheckTest, FallsBackFromGraphsThatAreWrong) {
  struct Forgetful : Device {
    Forgetful() : Device("cpu") {}
    Work Capture(Work work) override {
      return [work, calls = 0]() mutable {
        if (++calls != 5) work();
      };
    }
  };
  const auto device = std::make_shared<Forgetful>();
  EXPECT_THAT(Must(CheckDevice(device, SmallModels())), testing::HasSubstr("plain, slower steps"));
  EXPECT_FALSE(device->captures());
}

TEST(DeviceCheckTest, RefusesADeviceWhosePlainStepsAreWrongToo) {
  struct Stale : Device {
    Stale() : Device("cpu") {}
    void Upload(const at::Tensor& host, const at::Tensor& target) override {
      if (++uploads % 12 != 8) Device::Upload(host, target);
    }
    int uploads = 0;
  };
  EXPECT_TRUE(FailsWith(CheckDevice(std::make_shared<Stale>(), SmallModels()),
                        "does not compute as the CPU"));
}

TEST(StepTimerTest, GivesTheMedianOfTheWarmSteps) {
  StepTimer timer;
  StepTimer::Times totals;
  for (const double seconds : {0.9, 0.5, 0.01, 0.03, 0.4, 0.02, 0.001}) {
    EXPECT_FALSE(timer.has_enough());
    totals = {totals.step + seconds, totals.waited + seconds / 4};
    timer.Observe(totals);
  }
  EXPECT_TRUE(timer.has_enough());
  EXPECT_NEAR(timer.Median().step, 0.02, 1e-9);
  EXPECT_NEAR(timer.Median().waited, 0.005, 1e-9);
}

}  // namespace
}  // namespace muster
