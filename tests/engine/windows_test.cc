#include "engine/forecast/window_samples.h"
#include "gmock/gmock.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

using testing::ElementsAre;
constexpr double kGap = kMissingNumber;

// Two points of context and two ahead, with lags 1 and 2, unscaled.
WindowSpec SmallSpec() { return {.context = 2, .horizon = 2, .training_steps = 3, .lags = {1, 2}}; }

Windows WindowsOf(const WindowSpec& spec, const std::vector<std::vector<double>>& series,
                  std::vector<uint64_t> origins, std::vector<float> covariates = {}) {
  SeriesPoints points{.covariates = std::move(covariates), .origins = std::move(origins)};
  for (const std::vector<double>& values : series) {
    const int64_t first = std::ssize(points.target);
    points.series.push_back({.rows = {first, first + std::ssize(values)}});
    points.target.insert(points.target.end(), values.begin(), values.end());
  }
  return {spec, std::move(points)};
}

Batch Cut(const Windows& windows, WindowUse use, const std::vector<int64_t>& indexes = {0}) {
  Batch batch;
  Must(WindowSamples(windows, use).Gather(indexes, batch));
  return batch;
}

std::vector<float> ArrayOf(const Batch& batch, std::string_view name) {
  const float* values = Must(batch.Find<float>(name, batch.WidthOf(name)));
  return {values, values + batch.rows() * batch.WidthOf(name)};
}

TEST(WindowsTest, NoWindowReadsItsNeighbours) {
  const Batch batch =
      Cut(WindowsOf(SmallSpec(), {{7, 8, 9}, {1, 2}, {7, 8, 9}}, {4}), WindowUse::kTraining);
  EXPECT_THAT(batch.ids, ElementsAre(4));
  // Each step has its two lags, and whether the first of them is a gap.
  EXPECT_THAT(ArrayOf(batch, kInputsArray), ElementsAre(0, 0, 1, /**/ 1, 0, 0, /**/ 2, 1, 0));
  EXPECT_THAT(ArrayOf(batch, kTargetArray), ElementsAre(1, 2, 0));
  EXPECT_THAT(ArrayOf(batch, kObservedArray), ElementsAre(1, 1, 0));
  EXPECT_THAT(batch.weights, ElementsAre(2));
}

TEST(WindowsTest, AHeldOutWindowIsScoredOnlyFromItsOrigin) {
  const Batch batch = Cut(WindowsOf(SmallSpec(), {{1, 2, kGap, 4}}, {2}), WindowUse::kHeldOut);
  EXPECT_THAT(ArrayOf(batch, kObservedArray), ElementsAre(0, 0, 1));
}

TEST(WindowsTest, APastCovariateIsDelayedByTheHorizonAndAFutureOneIsNot) {
  WindowSpec spec = SmallSpec();
  spec.lags = {1};
  spec.schema.features.resize(2);
  spec.past_covariates = spec.future_covariates = 1;
  const Windows windows =
      WindowsOf(spec, {{0, 0, 0, 0, 0}}, {3}, {10, 20, 11, 21, 12, 22, 13, 23, 14, 24});
  EXPECT_THAT(ArrayOf(Cut(windows, WindowUse::kHeldOut), kInputsArray),
              ElementsAre(0, 0, 10, 22, /**/ 0, 0, 11, 23, /**/ 0, 0, 12, 24));
}

TEST(WindowsTest, AWindowIsScaledByThePointsBeforeItsOrigin) {
  WindowSpec spec = SmallSpec();
  spec.scale_length = 3;
  const Windows windows = WindowsOf(spec, {{-50, 1e9 + 1, kGap, 1e9 + 5, 1e30, 0}}, {4});
  EXPECT_EQ(windows.At(4).center, 1e9 + 3);
  EXPECT_EQ(windows.At(4).scale, 2);
  EXPECT_THAT(ArrayOf(Cut(windows, WindowUse::kTraining), kTargetArray),
              ElementsAre(1, kLargestTarget, -kLargestTarget));
}

TEST(WindowsTest, OddWindowsHaveFiniteLossesThatTheRestOfTheBatchDoesNotAffect) {
  const WindowSpec spec{
      .context = 6, .horizon = 2, .training_steps = 7, .scale_length = 6, .lags = {1, 4}};
  const Windows windows =
      WindowsOf(spec,
                {{3, kGap, kGap, kGap, kGap, kGap, kGap, kGap, kGap, kGap},  // Missing.
                 {0, 0, 0, 0, 0, 0, 0, 0, 0, 0},
                 {5, 6},
                 {0, 0, 0, 0, 0, 0, 0, 0, 1e9, 0},
                 {1e6, 3e6, 2e6, 5e6, 1e6, 2e6, 4e6, 3e6, 1e6, 2e6}},
                {8, 18, 21, 30, 40});
  for (const Head head : {Head::kNormal, Head::kStudentT}) {
    TestRecurrent config{.model = RecurrentConfigFor(spec)};
    config.model.hidden = 8;
    config.model.head = head;
    const auto engine = Must(config.Fused(SupportedKernels().front()));
    const auto loss_of = [&](const std::vector<int64_t>& indexes) {
      return Must(engine->Accumulate(Cut(windows, WindowUse::kTraining, indexes), 0));
    };
    EXPECT_EQ(loss_of({0}), 0);
    for (const int64_t odd : {0, 1, 2, 3}) {
      ASSERT_TRUE(std::isfinite(loss_of({odd})));
      EXPECT_DOUBLE_EQ(loss_of({odd, 4}), loss_of({odd}) + loss_of({4})) << "window " << odd;
    }
    EXPECT_TRUE(Must(engine->Apply({1, 0.01, 1})));
  }
}

}  // namespace
}  // namespace muster
