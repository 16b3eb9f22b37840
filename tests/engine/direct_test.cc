// Holds the fused `direct` to the reference, for each instruction set that this machine has.

#include <array>

#include "engine/models/direct/direct_engines.h"
#include "tests/engine/fixtures.h"

namespace muster {
namespace {

class DirectTest : public testing::TestWithParam<size_t> {
 protected:
  int Any(std::initializer_list<int> values) { return values.begin()[random_() % values.size()]; }

  // Its sizes lie around the edges of vectors, tiles and chunks.
  DirectConfig RandomConfig() {
    const int columns = Any({0, 0, 1, 2});
    return {.inputs = Any({1, 7, 16, 45}),
            .step_inputs = Any({0, 1, 8, 9, 30}),
            .horizon = Any({1, 2, 7, 16, 49, 100}),
            .embedded_columns = columns,
            .embedded_slots = 5 * columns,
            .hidden = Any({1, 15, 16, 33, 128}),
            .layers = Any({1, 2, 3}),
            .dropout = Any({0, 1}) == 0 ? 0 : 0.3F};
  }

  Batch RandomWindows(const DirectConfig& model) {
    Batch batch;
    for (int row = Any({1, 5, 66, 67, 140}); row > 0; --row) batch.ids.push_back(1000 + 7 * row);
    Fill(batch.Reserve<float>(kInputsArray, model.inputs), 1);
    Fill(batch.Reserve<float>(kStepsArray, model.horizon * model.step_inputs), 1);
    Fill(batch.Reserve<float>(kTargetArray, model.horizon), 2);
    batch.weights.resize(batch.rows());
    for (size_t at = 0; float& observed : batch.Reserve<float>(kObservedArray, model.horizon))
      batch.weights[at++ / model.horizon] += observed = static_cast<float>(Any({0, 1, 1, 1}));
    batch.weights.back() = 0;  // As in a row that pads a device's batch.
    for (int32_t& slot : batch.Reserve<int32_t>(kCategoriesArray, model.embedded_columns))
      slot = Any({-1, 0, 3, model.embedded_slots - 1});
    return batch;
  }

  // The first weights have zeros, behind which a wrong gradient could hide.
  Tensors RandomWeights(const DirectConfig& model) {
    Tensors weights = ZeroTensors(model);
    for (NamedTensor& tensor : weights)
      Fill(tensor.values, 0.5F / std::sqrt(static_cast<float>(tensor.shape.back())));
    return weights;
  }

  void Fill(std::span<float> values, float deviation) {
    std::normal_distribution<float> normal(0, deviation);
    for (float& value : values) value = normal(random_);
  }

  std::mt19937 random_{2027};
};

TEST_P(DirectTest, Bf16RoundsTrainingAndNotPrediction) {
  const DirectConfig model{
      .inputs = 45, .step_inputs = 3, .horizon = 16, .hidden = 64, .layers = 2};
  const Tensors weights = RandomWeights(model);
  const auto make = [&](Precision precision) {
    auto engine =
        Must(MakeFusedDirect(model, {.precision = precision}, SupportedKernels()[GetParam()]));
    Must(engine->Import(Slot::kWeights, weights));
    return engine;
  };
  Batch batch;
  while (batch.rows() < 100) batch = RandomWindows(model);
  ExpectOnlyTrainingIsRounded(*make(Precision::kBf16), *make(Precision::kFloat32), batch);
}

TEST_P(DirectTest, GradientsClippedUpdatesAndOutputsMatchTheReference) {
  // Rounding may tip one of millions of sums over the kink of a ReLU, or of the loss.
  int tipped = 0;
  for (int trial = 0; trial < 30 && !HasFailure(); ++trial) {
    SCOPED_TRACE(trial);
    const DirectConfig model = RandomConfig();
    // Clipping would show any gradient in the padding.
    const EngineSettings settings{.optimizer = {.type = Optimizer::kSgd, .clip_norm = 1e-3},
                                  .seed = random_(),
                                  .threads = Any({1, 2, 3})};
    const auto fused = Must(MakeFusedDirect(model, settings, SupportedKernels()[GetParam()]));
    const auto reference = Must(MakeTorchDirect(model, settings));
    const Tensors weights = RandomWeights(model);
    for (Engine* engine : {fused.get(), reference.get()})
      Must(engine->Import(Slot::kWeights, weights));
    for (int step = 1; step <= 2; ++step) {
      for (const Batch& batch : {RandomWindows(model), RandomWindows(model)}) {
        const double loss = Must(reference->Accumulate(batch, step));
        EXPECT_NEAR(Must(fused->Accumulate(batch, step)), loss, 1e-5 * (1 + loss));
      }
      const Tensors got = Must(fused->Export(Slot::kGradients));
      const Tensors want = Must(reference->Export(Slot::kGradients));
      EXPECT_TRUE(Near(got, want, 0.1));
      tipped += Near(got, want, 2e-4) ? 0 : 1;
      Must(fused->Import(Slot::kGradients, want));
      ASSERT_TRUE(Must(fused->Apply({step, 300, 1})) && Must(reference->Apply({step, 300, 1})));
    }
    const Batch batch = RandomWindows(model);
    std::array<Tensors, 2> outputs = {{{{.name = "outputs"}}, {{.name = "outputs"}}}};
    Must(fused->Predict(batch, outputs[0][0].values));
    Must(reference->Predict(batch, outputs[1][0].values));
    EXPECT_TRUE(Near(outputs[0], outputs[1], 1e-4));
  }
  EXPECT_LE(tipped, 4);
}

INSTANTIATE_TEST_SUITE_P(Kernels, DirectTest, testing::Range(size_t{0}, SupportedKernels().size()),
                         NameOfKernels);

}  // namespace
}  // namespace muster
