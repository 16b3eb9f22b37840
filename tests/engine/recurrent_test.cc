// Holds the fused forecaster to the reference, for each instruction set that this machine has.

#include <array>
#include <numeric>

#include "engine/forecast/heads.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

constexpr std::array kCells = {Cell::kRnn, Cell::kLstm, Cell::kGru};
constexpr std::array kHeads = {Head::kMse,    Head::kMae,      Head::kHuber,
                               Head::kNormal, Head::kStudentT, Head::kNegativeBinomial};
// Around the edges of vectors, tiles, groups of activations and chunks of lanes.
constexpr std::array kUnits = {1, 2, 5, 8, 15, 16, 17, 20, 33, 40};
constexpr std::array kWindowCounts = {1, 3, 15, 16, 17, 40, 64, 65, 150};

class RecurrentTest : public testing::TestWithParam<size_t> {
 protected:
  static std::unique_ptr<Forecaster> Fused(const TestRecurrent& config) {
    return Must(config.Fused(SupportedKernels()[GetParam()]));
  }

  int Below(int count) { return static_cast<int>(random_() % count); }

  TestRecurrent RandomConfig(Cell cell, Head head) {
    const int columns = Below(3) == 0 ? 1 + Below(2) : 0;
    const int steps = 1 + Below(9);
    return {.model = {.inputs = 3 + kUnits.at(Below(kUnits.size())),
                      .embedded_columns = columns,
                      .embedded_slots = 5 * columns,
                      .cell = cell,
                      .hidden = kUnits.at(Below(kUnits.size())),
                      .layers = 1 + Below(3),
                      .dropout = Below(2) == 0 ? 0 : 0.3F,
                      .head = head,
                      .training_steps = steps,
                      .lags = {1, 3},
                      .horizon = 1 + Below(steps),
                      .paths = Below(2) == 0 ? 1 : 1 + Below(70)},
            .settings = {
                .optimizer = {.weight_decay = 0.1}, .seed = random_(), .threads = 1 + Below(3)}};
  }

  // A fifth of the targets are masked, and hold `masked`.
  Batch RandomBatch(const RecurrentConfig& model, int rows, float masked = 0) {
    std::normal_distribution<float> normal;
    const int steps = model.training_steps;
    Batch batch;
    for (int row = 0; row < rows; ++row) batch.ids.push_back(1000 + 7 * row);
    for (float& input : batch.Reserve<float>(kInputsArray, steps * model.inputs))
      input = normal(random_);
    const std::span observed = batch.Reserve<float>(kObservedArray, steps);
    for (size_t i = 0; float& target : batch.Reserve<float>(kTargetArray, steps)) {
      target = model.head == Head::kNegativeBinomial ? static_cast<float>(Below(20))
                                                     : 2 * normal(random_);
      observed[i] = Below(5) == 0 ? 0 : 1;
      if (observed[i++] == 0) target = masked;
    }
    batch.weights.resize(rows);
    for (size_t i = 0; i < observed.size(); ++i) batch.weights[i / steps] += observed[i];
    const std::span frames = batch.Reserve<float>(kFrameArray, HeadFrame::kFloats);
    for (auto frame = frames.begin(); frame != frames.end(); frame += HeadFrame::kFloats) {
      std::ranges::copy(std::array{1 + static_cast<float>(Below(9)), 0.2F, -1.0F, 4.0F}, frame);
    }
    for (int32_t& slot : batch.Reserve<int32_t>(kCategoriesArray, model.embedded_columns)) {
      slot = Below(model.embedded_slots + 1) - 1;
    }
    for (int32_t& key : batch.Reserve<int32_t>(kKeyArray, 1)) key = Below(1 << 30);
    return batch;
  }

  Batch RandomBatch(const RecurrentConfig& model) {
    return RandomBatch(model, kWindowCounts.at(Below(kWindowCounts.size())));
  }

  template <typename Check>
  void ForEveryCellAndHead(int trials, const Check& check) {
    for (const Cell cell : kCells) {
      for (const Head head : kHeads) {
        for (int trial = 0; trial < trials && !HasFailure(); ++trial) {
          SCOPED_TRACE(testing::Message() << "cell " << static_cast<int>(cell) << ", head "
                                          << static_cast<int>(head) << ", trial " << trial);
          check(RandomConfig(cell, head));
        }
      }
    }
  }

  std::mt19937 random_{2024};
};

TEST_P(RecurrentTest, Bf16RoundsTrainingAndNotPrediction) {
  for (const Cell cell : kCells) {
    TestRecurrent config = RandomConfig(cell, Head::kNormal);
    config.model.hidden = 33;
    const auto exact = Fused(config);
    config.settings.precision = Precision::kBf16;
    ExpectOnlyTrainingIsRounded(*Fused(config), *exact, RandomBatch(config.model, 150));
  }
}

TEST_P(RecurrentTest, GradientsOutputsAndUpdatesMatchForEveryCellAndHead) {
  ForEveryCellAndHead(6, [&](const TestRecurrent& config) {
    const auto fused = Fused(config);
    const auto reference = Must(config.Reference());
    for (int step = 1; step <= 2; ++step) {
      // The second micro-batch adds to the first, and finds its activations in the buffers.
      for (const Batch& batch : {RandomBatch(config.model), RandomBatch(config.model)}) {
        const double loss = Must(reference->Accumulate(batch, step));
        EXPECT_NEAR(Must(fused->Accumulate(batch, step)), loss, 1e-5 * (1 + std::abs(loss)));
      }
      EXPECT_TRUE(Near(Must(fused->Export(Slot::kGradients)),
                       Must(reference->Export(Slot::kGradients)), 2e-4));
      // Adam turns a gradient that is only rounding into a full step, so both get the same bits.
      Must(fused->Import(Slot::kGradients, Must(reference->Export(Slot::kGradients))));
      ASSERT_TRUE(Must(fused->Apply({step, 0.02, 50})) && Must(reference->Apply({step, 0.02, 50})));
    }
    const Batch batch = RandomBatch(config.model);
    Tensors got = {{.name = "outputs"}};
    Tensors want = got;
    Must(fused->Predict(batch, got[0].values));
    Must(reference->Predict(batch, want[0].values));
    EXPECT_TRUE(Near(got, want, 1e-4));
  });
}

TEST_P(RecurrentTest, ClippingSeesOnlyTheParametersGradients) {
  ForEveryCellAndHead(1, [&](TestRecurrent config) {
    config.settings.optimizer = {.type = Optimizer::kSgd, .clip_norm = 1e-3};
    const Batch batch = RandomBatch(config.model, 40);
    std::vector<Tensors> weights;
    for (const auto& engine : {Fused(config), Must(config.Reference())}) {
      Must(engine->Accumulate(batch, 0));
      ASSERT_TRUE(Must(engine->Apply({1, 1000, 1})));
      weights.push_back(Must(engine->Export(Slot::kWeights)));
    }
    EXPECT_TRUE(Near(weights[0], weights[1], 1e-3));
  });
}

TEST_P(RecurrentTest, PathsMatch) {
  ForEveryCellAndHead(3, [&](const TestRecurrent& config) {
    const Batch batch = RandomBatch(config.model);
    std::vector<float> got;
    std::vector<float> want;
    Must(Fused(config)->Sample(batch, got));
    Must(Must(config.Reference())->Sample(batch, want));
    ASSERT_EQ(got.size(), batch.rows() * config.model.horizon * config.model.paths);
    const auto differs = [](float a, float b) {
      return std::abs(a - b) <= 1e-3 * (1 + std::abs(b)) ? 0 : 1;
    };
    const size_t differing = std::transform_reduce(got.begin(), got.end(), want.begin(), size_t{0},
                                                   std::plus(), differs);
    // Rounding may tip a count, and with it the rest of its path.
    EXPECT_LE(differing, config.model.head == Head::kNegativeBinomial ? got.size() / 1000 : 0);
  });
}

TEST_P(RecurrentTest, AWindowsPathsDoNotDependOnItsNeighbours) {
  for (const int paths : {1, 37, 100}) {
    const TestRecurrent config{.model = {.inputs = 200,
                                         .hidden = 2,
                                         .head = Head::kStudentT,
                                         .training_steps = 5,
                                         .lags = {1, 3},
                                         .horizon = 4,
                                         .paths = paths}};
    Batch batch = RandomBatch(config.model, 3);
    std::vector<float> before;
    std::vector<float> after;
    Must(Fused(config)->Sample(batch, before));
    // Enough for the first window's sums to overflow.
    std::fill_n(batch.Reserve<float>(kInputsArray, 1000).begin(), 1000, 3e38F);
    Must(Fused(config)->Sample(batch, after));
    const int64_t first = int64_t{paths} * config.model.horizon;
    EXPECT_FALSE(std::equal(before.begin(), before.begin() + first, after.begin())) << paths;
    EXPECT_TRUE(std::equal(before.begin() + first, before.end(), after.begin() + first)) << paths;
  }
}

TEST_P(RecurrentTest, AMaskedTargetChangesNoGradient) {
  ForEveryCellAndHead(1, [&](const TestRecurrent& config) {
    for (const bool fused : {true, false}) {
      std::vector<Tensors> gradients;
      for (const float masked : {0.0F, -1e30F, std::numeric_limits<float>::quiet_NaN()}) {
        const auto engine = fused ? Fused(config) : Must(config.Reference());
        random_.seed(config.settings.seed);
        Must(engine->Accumulate(RandomBatch(config.model, 30, masked), 0));
        gradients.push_back(Must(engine->Export(Slot::kGradients)));
        EXPECT_TRUE(gradients.back() == gradients.front()) << masked;
      }
    }
  });
}

TEST_P(RecurrentTest, AnEmptySliceAddsNothing) {
  const TestRecurrent config = RandomConfig(Cell::kLstm, Head::kStudentT);
  for (const auto& engine : {Fused(config), Must(config.Reference())}) {
    EXPECT_EQ(Must(engine->Accumulate(RandomBatch(config.model, 0), 0)), 0);
    EXPECT_TRUE(Must(engine->Export(Slot::kGradients)) == ZeroTensors(config.model));
  }
}

// Each distribution's draws against its own density, which the tests above and PyTorch vouch for.
TEST_P(RecurrentTest, DrawsFollowTheLikelihood) {
  constexpr int kDraws = 200'000;
  for (const Head head : {Head::kNormal, Head::kStudentT, Head::kNegativeBinomial}) {
    const HeadOutputs outputs = {1.5F, 0.3F, -1};
    const HeadFrame frame{.level = 3};
    std::vector<float> draws(kDraws);
    std::vector<float> lags(kDraws);
    std::vector<float> rows;
    for (const float output : outputs) rows.insert(rows.end(), kDraws, output);
    DrawFromHead(
        SupportedKernels()[GetParam()], head,
        {.seed = 1, .paths = {0, kDraws}, .frame = frame, .outputs = rows.data(), .stride = kDraws},
        draws.data(), lags.data());
    std::ranges::sort(draws);
    const bool counts = head == Head::kNegativeBinomial;
    const double width = counts ? 1 : 0.01;
    double below = 0;
    double largest_gap = 0;
    for (int bin = counts ? 0 : -30'000; bin * width < 30; ++bin) {
      HeadOutputs own = outputs;
      below += width * std::exp(-DifferentiateHead(head, static_cast<float>(bin * width),
                                                   frame.level, own));
      const auto drawn = std::ranges::lower_bound(draws, (bin + 0.5) * width) - draws.begin();
      largest_gap = std::max(largest_gap, std::abs(below - static_cast<double>(drawn) / kDraws));
    }
    EXPECT_LT(largest_gap, 0.005) << "head " << static_cast<int>(head);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, RecurrentTest,
                         testing::Range(size_t{0}, SupportedKernels().size()), NameOfKernels);

}  // namespace
}  // namespace muster
