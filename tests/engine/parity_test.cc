// Holds the fused engine to the reference, for each instruction set that this machine has.

#include <array>
#include <numeric>
#include <set>

#include "engine/device/device.h"
#include "engine/models/mlp/tabular.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

// Around the edges of vectors, tiles, cache lines, padded strides and chunks of rows.
constexpr std::array kWidths = {1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 65, 100, 128, 131};
constexpr std::array kRows = {1, 2, 5, 6, 7, 13, 31, 64, 65, 66, 67, 133, 257, 300};

class ParityTest : public testing::TestWithParam<size_t> {
 protected:
  static const Kernels& kernels() { return SupportedKernels()[GetParam()]; }

  int Below(int count) { return static_cast<int>(random_() % count); }
  int Width() { return kWidths.at(Below(kWidths.size())); }

  TestMlp RandomConfig() {
    TestMlp config{.settings = {.seed = random_(), .threads = 1 + Below(3)}};
    MlpConfig& model = config.model;
    InputShape& shape = model.inputs;
    shape.one_hot_columns = Below(3);
    shape.one_hot_slots = shape.one_hot_columns * Width();
    shape.embedded_columns = Below(2) * (1 + Below(9));
    shape.embedded_slots = shape.embedded_columns * Width();
    shape.numbers = shape.categorical_columns() > 0 && Below(4) == 0 ? 0 : Width();
    for (int layers = Below(4); layers > 0; --layers) model.hidden.push_back(Width());
    model.activation = static_cast<Activation>(Below(2) == 0 ? 0 : Below(6));
    model.dropout = Below(2) == 0 ? 0 : 0.3F;
    model.loss = static_cast<Loss>(Below(3) == 0 ? 0 : Below(5));
    const bool classes = model.loss == Loss::kCrossEntropy;
    if (!classes && Below(2) == 0) shape.targets = Width();
    model.outputs = classes ? 1 + Width() : shape.targets;
    if (classes && Below(2) == 0) model.smoothing = 0.2F;
    config.settings.optimizer = {.type = static_cast<Optimizer>(Below(3)),
                                 .momentum = Below(2) * 0.9,
                                 .weight_decay = Below(2) * 0.1};
    if (Below(2) == 0) config.settings.optimizer.clip_norm = 0.2;
    config.settings.optimizer.nesterov = Below(2) == 0;
    if (Below(2) == 0) {
      config.settings.optimizer.groups = {
          {.patterns = {"*.bias"}, .weight_decay = 0.3},
          {.patterns = {"layers.0.*"}, .momentum = 0.5, .beta2 = 0.9, .epsilon = 1e-3}};
    }
    config.settings.optimizer.sparse_embeddings = config.settings.seed % 2 == 0;
    if (Below(3) == 0) MakeTabular(config);
    return config;
  }

  void MakeTabular(TestMlp& config) {
    TabularParts parts{.waves = Below(2) * Width() % 20, .ramps = Below(2) * Width()};
    for (int i = 0; i < parts.ramps * config.model.inputs.numbers; ++i) {
      parts.middles.push_back(static_cast<float>(Below(41) - 20) / 10);
      parts.slopes.push_back(static_cast<float>(Below(4)));
    }
    config.model.tabular = std::move(parts);
    config.model.activation =
        std::array{Activation::kGelu, Activation::kSilu, Activation::kSelu}.at(Below(3));
    config.settings.optimizer.paces = TabularPaces(config.model);
  }

  // With uneven weights, some of them zero.
  Batch RandomBatch(const MlpConfig& model, int rows) {
    std::vector<int64_t> indexes(rows);
    std::iota(indexes.begin(), indexes.end(), 0);
    Batch batch;
    Must(TestSamples(RandomRows(model, rows, random_)).Gather(indexes, batch));
    for (int row = 1; row < rows; ++row) batch.weights[row] = static_cast<float>(Below(5)) / 2;
    return batch;
  }

  Batch RandomBatch(const MlpConfig& model) {
    return RandomBatch(model, kRows.at(Below(kRows.size())));
  }

  // Accumulates the same batch in both, and compares losses and gradients.
  static void ExpectSameGradients(Engine& fused, Engine& reference, const Batch& batch, int pass) {
    const double loss = Must(reference.Accumulate(batch, pass));
    EXPECT_NEAR(Must(fused.Accumulate(batch, pass)), loss, 1e-5 * (1 + loss));
    // The gradient of the last bias is a sum of the rows' errors, which are about 1 each.
    EXPECT_TRUE(Near(Must(fused.Export(Slot::kGradients)), Must(reference.Export(Slot::kGradients)),
                     2e-4, /*term=*/1));
  }

  std::mt19937 random_{2024};
};

TEST_P(ParityTest, GradientsAndOutputsMatchOnRandomShapes) {
  for (int trial = 0; trial < 300 && !HasFailure(); ++trial) {
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    const TestMlp config = RandomConfig();
    const auto fused = Must(config.Fused(kernels()));
    const auto reference = Must(config.Reference());
    if (config.model.tabular) {  // Its gains and shares begin at 1, and its ramps at 0.
      Tensors weights = Must(reference->Export(Slot::kWeights));
      for (NamedTensor& tensor : weights) {
        if (tensor.name.ends_with(".weight")) continue;
        for (float& value : tensor.values) value += static_cast<float>(Below(21) - 10) / 100;
      }
      Must(fused->Import(Slot::kWeights, weights));
      Must(reference->Import(Slot::kWeights, weights));
    }
    // The second micro-batch adds to the first, and finds the first one's activations in its
    // buffers.
    ExpectSameGradients(*fused, *reference, RandomBatch(config.model), trial);
    const Batch batch = RandomBatch(config.model);
    ExpectSameGradients(*fused, *reference, batch, trial);

    Tensors got = {{.name = "outputs"}};
    Tensors want = got;
    Must(fused->Predict(batch, got[0].values));
    Must(reference->Predict(batch, want[0].values));
    EXPECT_TRUE(Near(got, want, 1e-4));
  }
}

TEST_P(ParityTest, UpdatesMatchOnRandomShapes) {
  for (int trial = 0; trial < 120 && !HasFailure(); ++trial) {
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    const TestMlp config = RandomConfig();
    const auto fused = Must(config.Fused(kernels()));
    const auto reference = Must(config.Reference());
    for (int step = 1; step <= 4; ++step) {
      const Batch batch = RandomBatch(config.model);
      ExpectSameGradients(*fused, *reference, batch, 0);
      // Adam turns a gradient that is only rounding into a full step, so both get the same bits.
      Must(fused->Import(Slot::kGradients, Must(reference->Export(Slot::kGradients))));
      const Update update{step, 0.02 / step, static_cast<double>(batch.rows())};
      ASSERT_TRUE(Must(fused->Apply(update)) && Must(reference->Apply(update)));
      for (const Slot slot :
           {Slot::kWeights, Slot::kGradients, Slot::kFirstMoment, Slot::kSecondMoment}) {
        EXPECT_TRUE(Near(Must(fused->Export(slot)), Must(reference->Export(slot)), 1e-4))
            << "slot " << static_cast<int>(slot) << " at step " << step;
      }
    }
  }
}

TEST_P(ParityTest, Bf16RoundsTrainingAndNotPrediction) {
  for (const bool tabular : {false, true}) {
    TestMlp config{.model = {.inputs = {.numbers = 33, .embedded_columns = 2, .embedded_slots = 9},
                             .hidden = {100, 65},
                             .outputs = 26,
                             .activation = Activation::kGelu,
                             .loss = Loss::kCrossEntropy}};
    if (tabular) config.model.tabular = TabularParts{.waves = 3};
    const auto exact = Must(config.Reference());
    const auto fused = Must(config.Fused(kernels()));
    const Batch batch = RandomBatch(config.model, 300);
    ExpectSameGradients(*fused, *exact, batch, 0);
    Must(fused->ClearGradients());
    config.settings.precision = Precision::kBf16;
    ExpectOnlyTrainingIsRounded(*Must(config.Fused(kernels())), *fused, batch);
  }
}

TEST_P(ParityTest, LayersOfSeveralBlocksMatch) {
  const TestMlp config{
      .model = {.inputs = {.numbers = 270}, .hidden = {530, 300}, .activation = Activation::kTanh}};
  ExpectSameGradients(*Must(config.Fused(kernels())), *Must(config.Reference()),
                      RandomBatch(config.model, 300), 0);
}

TEST_P(ParityTest, ASparseStepChangesOnlyTheEmbeddingsThatItsBatchUses) {
  const TestMlp config{
      .model = {.inputs = {.embedded_columns = 1, .embedded_slots = 5000},
                .hidden = {400, 400},
                .activation = Activation::kTanh},
      .settings = {
          .optimizer = {.type = Optimizer::kAdamW, .weight_decay = 0.1, .sparse_embeddings = true},
          .threads = 3}};
  for (const auto& engine : std::array{Must(config.Fused(kernels())), Must(config.Reference())}) {
    for (int step = 1; step <= 3; ++step) {
      const Batch batch = RandomBatch(config.model, 300);
      const std::vector<float> before = Must(engine->Export(Slot::kWeights)).back().values;
      Must(engine->Accumulate(batch, 0));
      Must(engine->Apply({step, 0.01, 300}));
      const std::vector<float> after = Must(engine->Export(Slot::kWeights)).back().values;
      std::set<int64_t> used;
      std::set<int64_t> changed;
      const int32_t* slots = Must(batch.Find<int32_t>(kCategoriesArray, 1));
      for (int row = 0; row < 300; ++row) {
        if (slots[row] >= 0 && batch.weights[row] > 0) used.insert(slots[row]);
      }
      for (int64_t i = 0; i < std::ssize(after); ++i) {
        if (after[i] != before[i]) changed.insert(i / kEmbeddingSize);
      }
      EXPECT_EQ(changed, used) << "step " << step;
    }
  }
}

TEST_P(ParityTest, SeveralThreadsMatchTheReferenceAndRepeatExactly) {
  for (const int threads : {2, 3, 5}) {
    const TestMlp config{
        .model = {.inputs = {.numbers = 70,
                             .one_hot_columns = 1,
                             .one_hot_slots = 9,
                             .embedded_columns = 2,
                             .embedded_slots = 301},
                  .hidden = {200, 131, 50},
                  .outputs = 7,
                  .activation = Activation::kTanh,
                  .dropout = 0.2F,
                  .loss = Loss::kCrossEntropy},
        .settings = {.optimizer = {.type = Optimizer::kSgd, .momentum = 0.9}, .threads = threads}};
    const auto fused = Must(config.Fused(kernels()));
    const auto again = Must(config.Fused(kernels()));
    const auto reference = Must(config.Reference());
    for (int step = 1; step <= 3; ++step) {
      const Batch batch = RandomBatch(config.model, 701);
      ExpectSameGradients(*fused, *reference, batch, step);
      Must(again->Accumulate(batch, step));
      for (Engine* engine : {fused.get(), again.get(), reference.get()})
        Must(engine->Apply({step, 0.5, 701}));
    }
    EXPECT_TRUE(
        Near(Must(fused->Export(Slot::kWeights)), Must(reference->Export(Slot::kWeights)), 1e-5));
    EXPECT_TRUE(Must(fused->Export(Slot::kWeights)) == Must(again->Export(Slot::kWeights)));
  }
}

TEST_P(ParityTest, UpdatesAreBitForBitThoseOfTheBaselineSoThatMixedReplicasAgree) {
  for (int trial = 0; trial < 40; ++trial) {
    const TestMlp config = RandomConfig();
    std::vector<Tensors> weights;
    for (const Kernels* set : {&kernels(), &SupportedKernels().back()}) {
      const auto engine = Must(config.Fused(*set));
      for (int step = 1; step <= 3; ++step) {
        Must(engine->Import(Slot::kGradients, InitialWeights(config.model, step)));
        Must(engine->Apply({step, 0.01, 3}));
      }
      weights.push_back(Must(engine->Export(Slot::kWeights)));
    }
    ASSERT_TRUE(weights[0] == weights[1]) << "trial " << trial;
  }
}

TEST_P(ParityTest, SaturatedUnitsAndHugeLogitsMatch) {
  for (const Activation activation :
       {Activation::kRelu, Activation::kTanh, Activation::kSigmoid, Activation::kGelu}) {
    const TestMlp config{.model = {.inputs = {.numbers = 4},
                                   .hidden = {20},
                                   .outputs = 3,
                                   .activation = activation,
                                   .loss = Loss::kCrossEntropy}};
    Batch batch = RandomBatch(config.model, 200);
    for (float& number : batch.Reserve<float>(kNumbersArray, 4).first(400)) number *= 300;
    ExpectSameGradients(*Must(config.Fused(kernels())), *Must(config.Reference()), batch, 0);
  }
}

TEST_P(ParityTest, ANanInputReachesTheLoss) {
  for (const Activation activation :
       {Activation::kRelu, Activation::kTanh, Activation::kSigmoid, Activation::kGelu}) {
    const TestMlp config{.model = {.inputs = {.numbers = 2},
                                   .hidden = {4},
                                   .outputs = 3,
                                   .activation = activation,
                                   .loss = Loss::kCrossEntropy}};
    Batch batch = RandomBatch(config.model, 3);
    batch.Reserve<float>(kNumbersArray, 2)[0] = NAN;
    EXPECT_TRUE(std::isnan(Must(Must(config.Fused(kernels()))->Accumulate(batch, 0))));
  }
}

TEST_P(ParityTest, ANonFiniteGradientChangesNoWeight) {
  const TestMlp config = RandomConfig();
  Tensors gradients = InitialWeights(config.model, 1);
  gradients.back().values.back() = INFINITY;
  for (const auto& engine : std::array{Must(config.Fused(kernels())), Must(config.Reference())}) {
    Must(engine->Import(Slot::kGradients, gradients));
    EXPECT_FALSE(Must(engine->Apply({1, 0.1, 1})));
    EXPECT_TRUE(Must(engine->Export(Slot::kWeights)) ==
                InitialWeights(config.model, config.settings.seed));
    EXPECT_TRUE(Must(engine->Export(Slot::kGradients)) == ZeroTensors(config.model));
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, ParityTest,
                         testing::Range(size_t{0}, SupportedKernels().size()), NameOfKernels);

TEST(DropoutTest, DropsTheAskedShareAfreshForEachSamplePassAndLayer) {
  const auto dropped = [](uint64_t id, int pass, int layer) {
    const DropoutMask mask(0.25F, DropoutMask::PassKey(0, pass), layer);
    std::vector<bool> units(10'000);
    for (uint32_t unit = 0; unit < units.size(); ++unit) units[unit] = mask.Factor(id, unit) == 0;
    return units;
  };
  const std::vector<bool> first = dropped(0, 0, 0);
  EXPECT_NEAR(std::ranges::count(first, true), 2500, 175);
  for (const std::vector<bool>& other : {dropped(1, 0, 0), dropped(0, 1, 0), dropped(0, 0, 1)}) {
    const int both = std::inner_product(first.begin(), first.end(), other.begin(), 0, std::plus(),
                                        std::logical_and());
    EXPECT_NEAR(both, 625, 100) << "independent masks share a sixteenth of the units";
  }
}

TEST(DeviceTest, ADeviceThatIsNotThereIsAnError) {
  const TestMlp config{.model = {.inputs = {.numbers = 1}},
                       .settings = {.device = std::make_shared<Device>("cuda:99")}};
  EXPECT_TRUE(FailsWith(config.Fused(SupportedKernels().front()), "runs on the CPU"));
  EXPECT_TRUE(FailsWith(config.Reference(), "CUDA"));
}

}  // namespace
}  // namespace muster
