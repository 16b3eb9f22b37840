// The loop on one worker.

#include <numbers>
#include <set>

#include "gmock/gmock.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

using testing::DoubleNear;
using testing::Pointwise;
using Type = ScheduleConfig::Type;

// Two steps an epoch, towards a bias of 1.
TestJob SmallJob(int64_t epochs) {
  return {.train = Targets({1, 1, 1, 1}), .steps = {.batch_size = 2, .epochs = epochs}};
}

void ExpectRates(const TestJob& job, const std::vector<double>& expected) {
  std::vector<double> rates;
  for (const EpochRecord& record : job.Run().epochs) rates.push_back(record.sums.lr);
  EXPECT_THAT(rates, Pointwise(DoubleNear(1e-12), expected));
}

TEST(TrainerTest, UsesAllTenRowsInEachOfThreeEpochsInThreeOrders) {
  const TestJob job{.train = Targets(std::vector<float>(10)),
                    .steps = {.batch_size = 4, .epochs = 3}};
  const std::vector<uint64_t> used = job.Run().used;
  ASSERT_EQ(used.size(), 30);
  std::set<std::vector<uint64_t>> orders;
  for (auto epoch = used.begin(); epoch != used.end(); epoch += 10) {
    EXPECT_TRUE(std::is_permutation(epoch, epoch + 10, job.train.ids.begin()));
    orders.emplace(epoch, epoch + 10);
  }
  EXPECT_EQ(orders.size(), 3);
}

TEST(TrainerTest, TheEpochsLossIsTheMeanOverSamplesNotOverBatches) {
  TestJob job{.train = Targets({1, 1, 1, 1, 6}),
              .steps = {.batch_size = 4},
              .shuffle = false,
              .schedule = {.lr = 0}};
  job.engine.model.loss = Loss::kMae;
  const EpochRecord record = job.Run().epochs.at(0);
  EXPECT_EQ(record.train_loss(), 2);
  EXPECT_EQ(record.sums.last_loss, 6);
}

TEST(TrainerTest, AWhollyMaskedBatchMakesNoUpdate) {
  TestJob job{.train = Targets({1, NAN}), .steps = {.batch_size = 1}, .shuffle = false};
  job.engine.settings.optimizer.momentum = 0.9;
  const TestJob::Outcome outcome = job.Run();
  EXPECT_FLOAT_EQ(outcome.bias(), 0.2F);
  EXPECT_EQ(outcome.epochs.at(0).train_loss(), 1);
}

TEST(TrainerTest, ClipsTheMeanGradientsNorm) {
  TestJob job{.train = Targets({50, 50}), .steps = {.batch_size = 2}};
  job.engine.settings.optimizer.clip_norm = 3;
  EXPECT_FLOAT_EQ(job.Run().bias(), 0.3F);
}

TEST(TrainerTest, RecordsTheUnfinishedPassInTheLastEpochOnly) {
  const TestJob job{.train = Targets(std::vector<float>(5)),
                    .steps = {.batch_size = 2, .epochs = 2, .steps_per_epoch = 7}};
  const std::vector<EpochRecord> epochs = job.Run().epochs;
  ASSERT_EQ(epochs.at(1).sums.passes.size(), 1);
  EXPECT_EQ(epochs[1].sums.passes[0].passes, 2);
  EXPECT_FALSE(epochs[0].final_pass.has_value());
  EXPECT_EQ(epochs[1].final_pass.value_or(Ledger()).count, 4);
}

TEST(TrainerTest, ALastUpdateThatOverflowsFailsTheJob) {
  TestJob job{.train = Targets({1e10F}), .schedule = {.lr = 1e30}};
  EXPECT_TRUE(FailsWith(job.Run().result, "the update is not finite at step 1"));
  job.validation = job.train;
  EXPECT_TRUE(FailsWith(job.Run().result, "the validation loss is not finite at step 1"));
}

TEST(TrainerTest, SkippingStillFailsAJobThatHasNoFiniteStep) {
  const TestJob job{
      .train = Targets({1e30F, 1e30F}), .steps = {.batch_size = 1}, .skip_nonfinite = true};
  EXPECT_TRUE(FailsWith(job.Run().result, "not finite at step 2. Nor was it at any other step"));
}

TEST(ScheduleTest, StepHalvesTheRateEachEpochAndTheOptimizerUsesIt) {
  TestJob job = SmallJob(4);
  job.engine.model.loss = Loss::kMae;  // Each step then moves the bias by the rate.
  job.schedule = {.type = Type::kStep, .lr = 0.1, .gamma = 0.5};
  ExpectRates(job, {0.1, 0.05, 0.025, 0.0125});
  EXPECT_FLOAT_EQ(job.Run().bias(), 0.375F);
}

TEST(ScheduleTest, StepCountsStepsWhenAskedAndStopsAtTheFloor) {
  TestJob job = SmallJob(5);
  job.schedule = {
      .type = Type::kStep, .lr = 0.1, .per_step = true, .every = 3, .gamma = 0.5, .min_lr = 0.02};
  ExpectRates(job, {0.1, 0.05, 0.05, 0.025, 0.02});
}

TEST(ScheduleTest, CosineSpansTheJob) {
  TestJob job = SmallJob(3);
  job.schedule = {.type = Type::kCosine, .lr = 0.1, .min_lr = 0.02};
  ExpectRates(job, {0.1, 0.08, 0.04});
  job.schedule.per_step = true;
  const double swing = 0.02 * std::numbers::sqrt3;
  ExpectRates(job, {0.06 + swing, 0.06, 0.06 - swing});
}

TEST(ScheduleTest, PlateauWatchesTheValidationLossIfThereIsOne) {
  TestJob job = SmallJob(6);
  job.schedule = {.type = Type::kPlateau, .lr = 0.1, .gamma = 0.5, .patience = 1};
  ExpectRates(job, {0.1, 0.1, 0.1, 0.1, 0.1, 0.1});
  job.validation = Targets({0});  // Worse with every step.
  ExpectRates(job, {0.1, 0.1, 0.1, 0.05, 0.05, 0.025});
}

TEST(ScheduleTest, PlateauPerStepWatchesTheBatchesLosses) {
  TestJob job = SmallJob(3);
  job.schedule = {
      .type = Type::kPlateau, .lr = 0.1, .per_step = true, .gamma = 0.5, .min_delta = 10};
  ExpectRates(job, {0.1, 0.025, 0.00625});
}

TEST(EarlyStoppingTest, StopsAfterItsPatienceAndKeepsTheBestWeights) {
  for (const bool fused : {true, false}) {
    TestJob job = SmallJob(50);
    job.fused = fused;
    job.engine.model.loss = Loss::kMae;  // The bias goes 0.2, 0.4, 0.6, 0.8.
    job.validation = Targets({0.45F});
    job.early_stopping = {.patience = 2};
    const TestJob::Outcome outcome = job.Run();
    const FitResult result = Must(outcome.result);
    EXPECT_EQ(outcome.progress.epochs, 4);
    EXPECT_EQ(outcome.progress.best_epoch, 2);
    EXPECT_NEAR(result.validation.value_or(Scores()).loss, 0.05, 1e-6);
    EXPECT_FLOAT_EQ(outcome.bias(), 0.4F);
    EXPECT_TRUE(outcome.epochs.back().final_pass.has_value());
  }
}

TEST(EarlyStoppingTest, GainsUnderMinDeltaDoNotResetThePatience) {
  TestJob job = SmallJob(50);
  job.validation = job.train;
  job.early_stopping = {.patience = 3, .min_delta = 10};
  const TestJob::Outcome outcome = job.Run();
  Must(outcome.result.status());
  EXPECT_EQ(outcome.progress.epochs, 4);
  EXPECT_EQ(outcome.progress.best_epoch, 4);
}

}  // namespace
}  // namespace muster
