#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "engine/models/mlp/fused_mlp.h"
#include "engine/models/mlp/mlp_model.h"
#include "engine/models/mlp/torch_mlp.h"
#include "engine/models/recurrent/recurrent_engines.h"
#include "engine/models/recurrent/recurrent_model.h"
#include "engine/samples/row_samples.h"
#include "engine/train/trainer.h"
#include "tests/expect.h"

namespace muster {

// Rows that fit `model`. About one category in ten is unknown.
inline EncodedRows RandomRows(const MlpConfig& model, int count, std::mt19937& random) {
  std::normal_distribution<float> normal;
  const InputShape& shape = model.inputs;
  EncodedRows rows;
  const auto add_categories = [&](int columns, int slots) {
    for (int i = 0; i < columns; ++i) {
      const int run = slots / columns;
      rows.categories.push_back(random() % 10 == 0 ? -1
                                                   : i * run + static_cast<int>(random() % run));
    }
  };
  for (int row = 0; row < count; ++row) {
    rows.ids.push_back(1000 + 7 * row);
    for (int i = 0; i < shape.numbers; ++i) rows.numbers.push_back(normal(random));
    add_categories(shape.one_hot_columns, shape.one_hot_slots);
    add_categories(shape.embedded_columns, shape.embedded_slots);
    const int labels = model.loss == Loss::kBce ? 2 : model.outputs;
    const bool numbers = model.loss != Loss::kCrossEntropy && model.loss != Loss::kBce;
    for (int i = 0; i < shape.targets; ++i)
      rows.targets.push_back(numbers ? 2 * normal(random) : static_cast<float>(random() % labels));
  }
  return rows;
}

// One feature of zeros, so that a linear model's output is its bias.
inline EncodedRows Targets(const std::vector<float>& targets) {
  EncodedRows rows{.numbers = std::vector<float>(targets.size()), .targets = targets};
  for (size_t id = 0; id < targets.size(); ++id) rows.ids.push_back(id);
  return rows;
}

// As much of it as RowSamples needs.
inline InputShape ShapeOf(const EncodedRows& rows) {
  const size_t count = std::max<size_t>(1, rows.ids.size());
  return {.numbers = static_cast<int>(rows.numbers.size() / count),
          .one_hot_columns = static_cast<int>(rows.categories.size() / count),
          .targets = std::max(1, static_cast<int>(rows.targets.size() / count))};
}

// Masks the samples whose target is NaN, and notes the ids that it hands out.
class TestSamples : public RowSamples {
 public:
  explicit TestSamples(const EncodedRows& rows, bool held = true)
      : RowSamples(ShapeOf(rows), rows), held_(held), width_(ShapeOf(rows).targets) {}

  bool held() const override { return held_; }

  absl::Status Gather(std::span<const int64_t> indexes, Batch& batch) override {
    MUSTER_RETURN_IF_ERROR(RowSamples::Gather(indexes, batch));
    const float* targets = Must(batch.Find<float>(kTargetArray, width_));
    for (int64_t row = 0; row < batch.rows(); ++row)
      batch.weights[row] = std::isnan(targets[row * width_]) ? 0 : 1;
    used.insert(used.end(), batch.ids.begin(), batch.ids.end());
    return absl::OkStatus();
  }

  std::vector<uint64_t> used;

 private:
  bool held_;
  int width_;  // Of a target.
};

// A perceptron with the settings of its engines.
struct TestMlp {
  MlpConfig model;
  EngineSettings settings;

  auto Fused(const Kernels& kernels) const { return MakeFusedMlp(model, settings, kernels); }
  auto Reference() const { return MakeTorchMlp(model, settings); }
};

// A recurrent model with the settings of its engines.
struct TestRecurrent {
  RecurrentConfig model;
  EngineSettings settings;

  auto Fused(const Kernels& kernels) const { return MakeFusedRecurrent(model, settings, kernels); }
  auto Reference() const { return MakeTorchRecurrent(model, settings); }
};

inline std::vector<DeviceCheckModel> SmallModels() {
  return {MlpModel::ForDeviceCheck(), RecurrentModel::ForDeviceCheck()};
}

inline std::unique_ptr<Engine> MakeEngine(TestMlp config, bool fused) {
  config.settings.backend = fused ? Backend::kFused : Backend::kTorch;
  return Must(MlpModel(config.model, Schema()).MakeEngine(config.settings));
}

// A whole job for one member, without a coordinator.
struct TestJob {
  TestMlp engine = {.model = {.inputs = {.numbers = 1}},
                    .settings = {.optimizer = {.type = Optimizer::kSgd}}};
  bool fused = true;
  bool start_at_zero = true;
  EncodedRows train;
  EncodedRows validation;
  StepPlan::Options steps;
  bool shuffle = true;
  ScheduleConfig schedule = {.lr = 0.1};
  std::optional<EarlyStopping> early_stopping;
  bool reproducible = false;
  bool skip_nonfinite = false;
  bool held = true;
  std::optional<WatchedScore> keep_best;

  struct Outcome : FitObserver {
    absl::StatusOr<FitResult> result;
    FitProgress progress;
    std::vector<EpochRecord> epochs;
    std::vector<uint64_t> used;
    Tensors weights;
    int64_t stop_after = 0;  // A step.
    std::stop_source stop;

    float bias() const { return weights.back().values.front(); }
    void OnStep(const StepRecord& record) override {
      if (record.step == stop_after) stop.request_stop();
    }
    void OnEpoch(const EpochRecord& record) override { epochs.push_back(record); }
  };

  FitConfig Config() const {
    StepPlan::Options options = steps;
    options.samples = std::ssize(train.ids);
    return {StepPlan(options), engine.settings.seed,
            shuffle,           schedule,
            early_stopping,    false,
            reproducible,      skip_nonfinite,
            keep_best,         engine.settings.optimizer.average.has_value()};
  }

  // All that one member holds.
  struct Member {
    explicit Member(const TestJob& job)
        : engine(MakeEngine(job.engine, job.fused)),
          train(job.train, job.held),
          validation(job.validation),
          scorer({job.engine.model.loss, job.engine.model.outputs, job.engine.model.smoothing}),
          trainer(job.Config(), {*engine, train, outcome,
                                 job.validation.ids.empty() ? nullptr : &validation, &scorer}) {
      if (job.start_at_zero) Must(engine->Import(Slot::kWeights, ZeroTensors(job.engine.model)));
    }

    const Outcome& Fit(Collective& group) {
      outcome.result = trainer.Fit(group, outcome.stop.get_token());
      outcome.progress = trainer.progress();
      outcome.used = train.used;
      outcome.weights = Must(engine->Export(Slot::kWeights));
      return outcome;
    }

    std::unique_ptr<Engine> engine;
    TestSamples train;
    TestSamples validation;
    Scorer scorer;
    Outcome outcome;
    Trainer trainer;
  };

  Outcome Run(Collective& group) const { return Member(*this).Fit(group); }

  Outcome Run() const {
    SoloCollective solo;
    return Run(solo);
  }
};

// A classifier with categories and dropout, whose rate changes at every step. A batch has 8 rows.
inline TestJob BusyJob(int rows) {
  TestJob job{.engine = {.model = {.inputs = {.numbers = 5,
                                              .one_hot_columns = 1,
                                              .one_hot_slots = 3,
                                              .embedded_columns = 1,
                                              .embedded_slots = 6},
                                   .hidden = {9, 7},
                                   .outputs = 3,
                                   .activation = Activation::kTanh,
                                   .dropout = 0.3F,
                                   .loss = Loss::kCrossEntropy}},
              .start_at_zero = false,
              .steps = {.batch_size = 8, .epochs = 3},
              .schedule = {.type = ScheduleConfig::Type::kCosine, .lr = 0.01, .per_step = true}};
  std::mt19937 random(7);
  job.train = RandomRows(job.engine.model, rows, random);
  return job;
}

// Whether each tensor of `got` is within `tolerance` of `want`'s, relative to its largest value.
inline testing::AssertionResult Near(const Tensors& got, const Tensors& want, double tolerance,
                                     double term = 0) {
  // A sum that cancels keeps the float32 rounding of its terms, which are at least as large as
  // `term`.
  double noise = 1e-6 * term;
  for (const NamedTensor& tensor : want) {
    for (const float value : tensor.values) noise = std::max(noise, 1e-6 * std::abs(value));
  }
  for (size_t t = 0; t < want.size(); ++t) {
    double largest = 1e-30;
    for (const float value : want[t].values) largest = std::max<double>(largest, std::abs(value));
    for (size_t i = 0; i < want[t].values.size(); ++i) {
      if (std::abs(got.at(t).values.at(i) - want[t].values[i]) <=
          std::max(tolerance * largest, noise))
        continue;
      return testing::AssertionFailure() << want[t].name << "[" << i << "] is " << got[t].values[i]
                                         << ", not " << want[t].values[i];
    }
  }
  return testing::AssertionSuccess();
}

// Relative to the length of `want`.
inline double Distance(const std::vector<float>& got, const std::vector<float>& want) {
  const double square = std::inner_product(got.begin(), got.end(), want.begin(), 0.0, std::plus(),
                                           [](double a, double b) { return (a - b) * (a - b); });
  return std::sqrt(square / std::inner_product(want.begin(), want.end(), want.begin(), 0.0));
}

// Two engines with the same weights, of which `rough` trains in bf16.
inline void ExpectOnlyTrainingIsRounded(Engine& rough, Engine& exact, const Batch& batch) {
  const double loss = Must(exact.Accumulate(batch, 0));
  EXPECT_NEAR(Must(rough.Accumulate(batch, 0)), loss, 0.01 * std::abs(loss));
  const Tensors got = Must(rough.Export(Slot::kGradients));
  const Tensors want = Must(exact.Export(Slot::kGradients));
  // Rounding tips a few sums over a ReLU's kink, so single gradients may differ widely.
  for (size_t t = 0; t < want.size(); ++t)
    EXPECT_LT(Distance(got[t].values, want[t].values), 0.1) << want[t].name;
  EXPECT_FALSE(Near(got, want, 3e-4));
  std::vector<float> outputs;
  std::vector<float> exact_outputs;
  Must(rough.Predict(batch, outputs));
  Must(exact.Predict(batch, exact_outputs));
  EXPECT_EQ(outputs, exact_outputs);
}

// An instruction set may come with bf16 and without, under one name.
inline std::string NameOfKernels(const testing::TestParamInfo<size_t>& test) {
  const Kernels& kernels = SupportedKernels()[test.param];
  return std::string(kernels.name) + (kernels.has_fast_bf16 ? "_bf16" : "");
}

}  // namespace muster
