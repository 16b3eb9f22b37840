// The loop on several members, each a thread with its own Gloo connections.

#include <future>

#include "tests/engine/fixtures.h"
#include "tests/engine/groups.h"

namespace muster {
namespace {

using Outcome = TestJob::Outcome;

// Also checks that the replicas end identical.
std::vector<Outcome> RunOn(int size, const TestJob& job) {
  const auto group = Connect(size);
  std::vector<Outcome> outcomes = ForRanks(size, [&](int rank) { return job.Run(*group[rank]); });
  for (const Outcome& outcome : outcomes) EXPECT_TRUE(outcome.weights == outcomes.front().weights);
  return outcomes;
}

// The parameter chooses the fused engine.
class GroupTest : public testing::TestWithParam<bool> {
 protected:
  // One step of SGD at rate 1 from zero, which leaves minus the mean gradient in the bias. A sample
  // with target t has the gradient -2t.
  static TestJob OneStep(const std::vector<float>& targets) {
    return {.fused = GetParam(),
            .train = Targets(targets),
            .steps = {.batch_size = 100},
            .shuffle = false,
            .schedule = {.lr = 1}};
  }

  static TestJob Classifier(int rows) {
    TestJob job{.engine = {.model = {.inputs = {.numbers = 5},
                                     .hidden = {9},
                                     .outputs = 3,
                                     .dropout = 0.3F,
                                     .loss = Loss::kCrossEntropy}},
                .fused = GetParam(),
                .start_at_zero = false,
                .steps = {.batch_size = 4, .epochs = 3},
                .schedule = {.lr = 0.01}};
    std::mt19937 random(5);
    job.train = RandomRows(job.engine.model, rows, random);
    job.validation = RandomRows(job.engine.model, rows + 1, random);
    return job;
  }
};

TEST_P(GroupTest, FourWorkersWithShortOrEmptySlicesGetOneWorkersWeightsAndScores) {
  for (const int rows : {9, 2}) {
    const Outcome alone = Classifier(rows).Run();
    const Outcome together = RunOn(4, Classifier(rows)).front();
    EXPECT_TRUE(Near(together.weights, alone.weights, 1e-5));
    const Scores want = Must(alone.result).validation.value_or(Scores());
    const Scores got = Must(together.result).validation.value_or(Scores());
    EXPECT_EQ(got.ledger.count, rows + 1);
    EXPECT_EQ(got.ledger, want.ledger);
    EXPECT_EQ(got.accuracy, want.accuracy);
    EXPECT_EQ(got.f1, want.f1);
    EXPECT_EQ(got.auc, want.auc);
    EXPECT_EQ(got.confusion, want.confusion);
    EXPECT_NEAR(got.loss, want.loss, 1e-6);
  }
}

// The larger table's rows are gathered, and the smaller one travels whole.
TEST_P(GroupTest, SparseEmbeddingsEndAsOneWorkersDo) {
  for (const int slots : {200, 6000}) {
    TestJob job = Classifier(0);
    job.engine.model.inputs = {.numbers = 5, .embedded_columns = 2, .embedded_slots = slots};
    job.engine.settings.optimizer = {
        .type = Optimizer::kSgd, .momentum = 0.9, .sparse_embeddings = true};
    std::mt19937 random(5);
    job.train = RandomRows(job.engine.model, 401, random);
    job.validation = {};
    job.steps.batch_size = 100;
    job.schedule.lr = 0.5;
    const Outcome alone = job.Run();
    EXPECT_TRUE(Near(RunOn(3, job).front().weights, alone.weights, 1e-5));
    job.reproducible = true;
    EXPECT_TRUE(Near(RunOn(2, job).front().weights, alone.weights, 1e-4));
  }
}

TEST_P(GroupTest, ReproducibleWeightsHaveTheSameBitsOnAnyNumberOfWorkers) {
  TestJob job = Classifier(70);
  job.steps.batch_size = 23;
  const Outcome usual = job.Run();
  job.reproducible = true;
  const Outcome alone = job.Run();
  EXPECT_TRUE(Near(alone.weights, usual.weights, 1e-4));
  for (const int size : {2, 3, 5}) {
    const Outcome together = RunOn(size, job).back();
    EXPECT_TRUE(together.weights == alone.weights) << size << " workers";
    EXPECT_EQ(together.epochs.back().train_loss(), alone.epochs.back().train_loss());
  }
}

TEST_P(GroupTest, ReproducibleSumsFollowGradientsOfAnySize) {
  for (const float size : {1e-18F, 1.0F, 1e17F}) {
    TestJob job = OneStep({size, 3 * size});
    job.reproducible = true;
    EXPECT_FLOAT_EQ(RunOn(2, job)[0].bias(), 4 * size);
  }
}

TEST_P(GroupTest, AveragesGradientsOverSamplesNotOverWorkers) {
  // Slices are near-equal, so the three-to-one split is made with masked targets.
  const std::vector<Outcome> masked = RunOn(2, OneStep({-0.5, -0.5, -0.5, -2.5, NAN, NAN}));
  EXPECT_EQ(masked[0].used, (std::vector<uint64_t>{0, 1, 2}));
  EXPECT_FLOAT_EQ(masked[0].bias(), -2);
  // Gradients 5 | 1 | 1, 1: the mean of the workers' means would be 7/3.
  EXPECT_FLOAT_EQ(RunOn(3, OneStep({-2.5, -0.5, -0.5, -0.5}))[0].bias(), -2);
}

TEST_P(GroupTest, GradientsOfOneOneOneAndFiveReduceToTwo) {
  const auto group = Connect(2);
  const std::vector<float> biases = ForRanks(2, [&](int rank) {
    const TestJob job = OneStep({-0.5, -0.5, -0.5, -2.5});
    const auto engine = MakeEngine(job.engine, job.fused);
    Must(engine->Import(Slot::kWeights, ZeroTensors(job.engine.model)));
    Batch batch;
    Must(TestSamples(job.train).Gather(
        rank == 0 ? std::vector<int64_t>{0, 1, 2} : std::vector<int64_t>{3}, batch));
    Must(engine->Accumulate(batch, 0));
    std::vector<float> weight = {static_cast<float>(batch.rows())};
    Must(engine->Reduce(*group[rank], weight));
    Must(engine->Apply({1, 1, weight[0]}));
    return Must(engine->Export(Slot::kWeights)).back().values[0];
  });
  EXPECT_EQ(biases, (std::vector<float>{-2, -2}));
}

TEST_P(GroupTest, ScoresFiveSamplesOnTwoWorkersWithoutPadding) {
  TestJob job = OneStep({0});
  job.validation = Targets({10, 0, 0, 0, 0});
  const Scores scores = Must(RunOn(2, job)[1].result).validation.value_or(Scores());
  EXPECT_EQ(scores.ledger.count, 5);
  EXPECT_EQ(scores.mae, 2);
  EXPECT_EQ(scores.rmse, std::sqrt(20.0));
  EXPECT_EQ(scores.r2, -0.25);
}

TEST_P(GroupTest, AnInfiniteLossOnOneWorkerFailsAllAtThatStepWithFiniteWeights) {
  TestJob job = OneStep({1, 1, 1, 1e30F});
  job.steps.batch_size = 2;
  for (const Outcome& outcome : RunOn(2, job)) {
    EXPECT_TRUE(FailsWith(outcome.result, "the loss is not finite at step 2"));
    EXPECT_EQ(outcome.bias(), 2);
  }
}

INSTANTIATE_TEST_SUITE_P(Engines, GroupTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "fused" : "torch"; });

TEST(GlooTest, AMemberThatLeavesFailsTheOthersCallAndLeavesItsValues) {
  auto group = Connect(2);
  group[1].reset();
  std::vector<double> values = {1, 2};
  EXPECT_TRUE(absl::IsUnavailable(group[0]->Sum(values)));
  EXPECT_EQ(values, (std::vector<double>{1, 2}));
}

TEST(GlooTest, ABroadcastGivesEveryMemberTheRootsBytes) {
  const auto group = Connect(3);
  const auto received = ForRanks(3, [&](int rank) {
    std::string bytes(rank * size_t{5}, static_cast<char>('a' + rank));
    Must(group[rank]->Broadcast(bytes, 1));
    return bytes;
  });
  EXPECT_EQ(received, std::vector<std::string>(3, "bbbbb"));
}

TEST(GlooTest, AWaitForASilentMemberCanBeStopped) {
  const std::stop_source stop;
  auto group = Connect(2, stop.get_token());
  std::vector<double> values = {1};
  auto waiting = std::async(std::launch::async, [&] { return group[0]->Sum(values); });
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(waiting.get()));
  group[0].reset();  // Must not wait for the abandoned call either.
}

}  // namespace
}  // namespace muster
