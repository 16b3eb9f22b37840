// A trainer whose group fails at any moment loses nothing.

#include "tests/engine/fixtures.h"

namespace muster {
namespace {

// A group of one whose Nth exchange fails.
class FailingCollective : public SoloCollective {
 public:
  explicit FailingCollective(int failing) : left_(failing) {}

  absl::Status Sum(std::span<float> /*gradients*/, std::span<float> /*tally*/) override {
    return Next();
  }
  absl::Status Sum(std::span<double> /*values*/) override { return Next(); }
  absl::Status Sum(std::span<int64_t> /*values*/) override { return Next(); }

 private:
  absl::Status Next() { return --left_ == 0 ? absl::UnavailableError("lost") : absl::OkStatus(); }

  int left_;
};

// The parameter is `reproducible`.
class RecoveryTest : public testing::TestWithParam<bool> {
 protected:
  RecoveryTest() {
    std::mt19937 random(3);
    job_.train = RandomRows(job_.engine.model, 21, random);
    job_.validation = RandomRows(job_.engine.model, 9, random);
  }

  static std::vector<double> Figures(const std::vector<EpochRecord>& epochs) {
    std::vector<double> figures;
    for (const EpochRecord& record : epochs) {
      figures.insert(figures.end(),
                     {record.train_loss(), record.sums.lr, static_cast<double>(record.sums.samples),
                      static_cast<double>(record.sums.passes.size())});
    }
    return figures;
  }

  TestJob job_{.engine = {.model = {.inputs = {.numbers = 3}, .hidden = {5}, .dropout = 0.2F}},
               .start_at_zero = false,
               .steps = {.batch_size = 6, .epochs = 9, .steps_per_epoch = 3},
               .schedule = {.type = ScheduleConfig::Type::kPlateau, .lr = 0.3, .gamma = 0.5},
               .early_stopping = EarlyStopping{.patience = 4},
               .reproducible = GetParam()};
  SoloCollective solo_;
};

TEST_P(RecoveryTest, TheSameMemberOrANewOneGoesOnFromAnyFailedExchange) {
  const TestJob::Outcome calm = job_.Run();
  int failing = 1;
  for (;; ++failing) {
    FailingCollective group(failing);
    TestJob::Member survivor(job_);
    if (survivor.Fit(group).result.ok()) break;
    TestJob::Member newcomer(job_);
    Must(newcomer.trainer.Import(Must(survivor.trainer.Export())));
    newcomer.outcome.epochs = survivor.outcome.epochs;
    for (TestJob::Member* member : {&survivor, &newcomer}) {
      const TestJob::Outcome& outcome = member->Fit(solo_);
      ASSERT_TRUE(Must(outcome.result).weights == calm.weights) << "exchange " << failing;
      ASSERT_EQ(Figures(outcome.epochs), Figures(calm.epochs));
      ASSERT_EQ(outcome.progress.pass, calm.progress.pass);
    }
  }
  EXPECT_GT(failing, calm.progress.step);
}

TEST_P(RecoveryTest, AFinishedMembersStateHasTheLastWeightsAndTheBest) {
  TestJob::Member finished(job_);
  const FitResult result = Must(finished.Fit(solo_).result);
  const FitState state = Must(finished.trainer.Export());
  ASSERT_LT(state.progress.best_epoch, state.progress.epochs);
  EXPECT_TRUE(state.best_weights == result.weights && state.weights != result.weights);

  TestJob::Member newcomer(job_);
  Must(newcomer.trainer.Import(state));
  const FitResult again = Must(newcomer.Fit(solo_).result);
  EXPECT_TRUE(again.weights == result.weights && newcomer.outcome.epochs.empty());
  EXPECT_EQ(again.validation.value_or(Scores()).loss, state.progress.best_loss);
}

INSTANTIATE_TEST_SUITE_P(Sums, RecoveryTest, testing::Bool(),
                         [](const auto& test) { return test.param ? "exact" : "float"; });

}  // namespace
}  // namespace muster
