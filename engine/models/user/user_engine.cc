// A user's model as an Engine.

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "ATen/Context.h"
#include "absl/strings/match.h"
#include "core/base/memory.h"
#include "engine/api/dropout.h"
#include "engine/api/torch_guard.h"
#include "engine/fused/flush_denormals.h"
#include "engine/models/user/batch_coupling.h"
#include "engine/models/user/buckets.h"
#include "engine/models/user/fast_kernels.h"
#include "engine/models/user/trial_batch.h"
#include "engine/models/user/user_passes.h"
#include "engine/models/user/wide_sums.h"
#include "engine/torch/torch_step.h"

namespace muster {
namespace {

// TorchScript keeps only an error's text.
bool IsOutOfMemory(const absl::Status& status) {
  return absl::StrContains(status.message(), "out of memory");
}

bool HasBatchNorm(const std::vector<ModelTensor>& tensors) {
  return std::ranges::any_of(tensors, [](const ModelTensor& tensor) {
    return tensor.names.front().ends_with("running_mean");
  });
}

// What an engine learns of its model by trying it.
struct ProbeFindings {
  PassFindings training;
  PassFindings evaluation;
  std::vector<std::string> classes;
  bool couples_rows = false;
};

class UserEngine : public Engine {
 public:
  UserEngine(UserConfig model, EngineSettings settings, at::Device device, Programs programs)
      : model_(std::move(model)),
        settings_(std::move(settings)),
        device_(device),
        has_batch_norm_(HasBatchNorm(programs.tensors)),
        training_(model_, std::move(programs.training), device),
        evaluation_(model_, std::move(programs.evaluation), device),
        state_(std::move(programs.tensors), programs.cast, settings_, device),
        buckets_(state_),
        scores_(std::make_shared<UserScores>(model_)),
        training_rows_(std::min(settings_.micro_batch, training_.most_rows())),
        predicting_rows_(std::min(settings_.micro_batch, evaluation_.most_rows())) {}

  // Finds a wrong shape or type before any data is read, and leaves no trace.
  absl::Status Probe() {
    bool learns = false;
    state_.on_gradient = [&learns](size_t /*parameter*/) { learns = true; };
    absl::Status status = ProbeWith(0);
    if (!status.ok() && ProbeWith(1).ok()) status = absl::OkStatus();  // An input may be a length.
    WatchGradients();
    MUSTER_RETURN_IF_ERROR(status);
    if (!learns) {
      settings_.notify(
          "in a trial batch, the loss depended on no parameter that requires a gradient");
    }
    if (model_.weighted && !training_.findings().loss_by_row) {
      return Invalid(
          "data.weight: weights need a loss for each sample, as reduction=\"none\" gives. "
          "For classes' weights, give those to the loss.");
    }
    if (model_.predicts && PredictionNeedsTarget()) {
      return Invalid(
          "model: its output depends on its target, which a prediction lacks. Load its weights in "
          "Python.");
    }
    FindCoupling();
    return RunGuarded([this] {
      state_.Revert();
      state_.CheckParametersUnchanged();
    });
  }

  ProbeFindings findings() const {
    return {training_.findings(), evaluation_.findings(), model_.schema.target.categories,
            couples_rows_};
  }

  // Takes Probe's place, with the findings of another engine for the same model.
  void TakeFindings(const ProbeFindings& findings) {
    training_.set_findings(findings.training);
    evaluation_.set_findings(findings.evaluation);
    model_.ignore_index = findings.training.ignore_index.value_or(model_.ignore_index);
    model_.schema.target.categories = findings.classes;
    couples_rows_ = findings.couples_rows;
    WatchGradients();
  }

  const std::shared_ptr<UserScores>& scores() const { return scores_; }

  bool couples_rows() const override { return couples_rows_ || needs_whole_batches(); }
  bool needs_whole_batches() const override { return combining() == Combining::kNone; }

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    SoloCollective alone;
    return AccumulateFor(alone, batch, pass);
  }

  absl::StatusOr<double> AccumulateFor(Collective& group, const Batch& batch,
                                       int64_t pass) override {
    while (true) {
      absl::StatusOr<double> loss =
          GuardTorch([&]() -> absl::StatusOr<double> { return InParts(group, batch, pass); });
      buckets_.Unwatch();
      const int64_t rows = std::min(batch.rows(), training_rows_);
      if (!IsOutOfMemory(loss.status()) || rows <= 1 || needs_whole_batches()) return loss;
      // A begun bucket is summed in place on the CPU. A device sums a copy, which stays valid.
      if (buckets_.has_begun() && device_.is_cpu()) return loss;
      training_rows_ = (rows + 1) / 2;
      settings_.notify(ShrinkNotice(rows, training_rows_));
      MUSTER_RETURN_IF_ERROR(RunGuarded([this] { state_.Clear(); }));
    }
  }

  double WeightOf(const Batch& /*batch*/, size_t index) const override { return counts_.at(index); }

  absl::Status Reduce(Collective& group, std::span<float> tally) override {
    if (group.size() == 1) return absl::OkStatus();
    return GuardTorch([&] {
      state_.Share(sound_rows_);
      state_.TakeShares();
      return buckets_.Finish(group, tally);
    });
  }

  absl::StatusOr<bool> Apply(const Update& update) override {
    [[maybe_unused]] const FlushDenormals flush;
    Update own = update;
    if (combining() == Combining::kSum) own.total_weight = 1;
    return GuardTorch([&]() -> absl::StatusOr<bool> { return state_.Apply(own); });
  }

  absl::Status ClearGradients() override {
    buckets_.Reset();
    return RunGuarded([this] { state_.Clear(); });
  }

  int64_t gradient_count() const override {
    return state_.gradients().numel() + WideSums::kLimbs * state_.shares().numel();
  }

  // Every batch starts from the buffers as the last whole step left them.
  absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                           std::span<double> losses, FixedGradients sums) override {
    float largest = 0;
    std::vector<double> counts;
    for (size_t i = 0; i < batches.size(); ++i) {
      MUSTER_ASSIGN_OR_RETURN(losses[i], Accumulate(batches[i], pass));
      counts.push_back(counts_.front());
      MUSTER_RETURN_IF_ERROR(RunGuarded([&] {
        state_.Share(sound_rows_);
        largest = std::max(largest, DrainFixed(state_.gradients(), sums));
        if (!WideSums(state_.shares(), sums).Add()) largest = HUGE_VALF;
        state_.Revert();
      }));
    }
    counts_ = std::move(counts);
    return largest;
  }

  absl::Status TakeGradients(FixedGradients sums) override {
    state_.TakeShares();
    return RunGuarded([&] {
      TakeFixed(sums, state_.gradients());
      WideSums(state_.shares(), sums).Take();
    });
  }

  absl::Status Predict(const Batch& batch, std::vector<float>& outputs) override {
    outputs.clear();
    for (int64_t row = 0; row < batch.rows();) {
      const Range part = {row, std::min(batch.rows(), row + predicting_rows_)};
      const absl::Status status = RunGuarded([&] {
        Seed(-1, batch.ids[row]);
        const at::Tensor values = evaluation_.Predict(batch, part, *scores_);
        if (values.defined()) {
          if (model_.raw_output) output_shape_ = values.sizes().slice(1).vec();
          outputs.resize(outputs.size() + values.numel());
          Borrow(std::span(outputs).last(values.numel()).data(), values.sizes()).copy_(values);
        }
        state_.Revert();
      });
      if (IsOutOfMemory(status) && part.size() > 1) {
        predicting_rows_ = (part.size() + 1) / 2;
        continue;
      }
      MUSTER_RETURN_IF_ERROR(status);

      row = part.end;
    }
    return absl::OkStatus();
  }

  std::vector<int64_t> output_shape() const override { return output_shape_; }

  absl::StatusOr<Tensors> Export(Slot slot) const override {
    return GuardTorch(
        [&]() -> absl::StatusOr<Tensors> { return state_.Export(slot, slot == Slot::kWeights); });
  }

  absl::Status Import(Slot slot, const Tensors& tensors) override {
    return GuardTorch([&] { return state_.Import(slot, slot == Slot::kWeights, tensors); });
  }

  absl::StatusOr<Tensors> ExportUnfrozen() const override {
    return GuardTorch(
        [&]() -> absl::StatusOr<Tensors> { return state_.Export(Slot::kWeights, false); });
  }

  absl::Status ImportUnfrozen(const Tensors& tensors) override {
    return GuardTorch([&] { return state_.Import(Slot::kWeights, false, tensors); });
  }

 private:
  Combining combining() const { return training_.findings().combining; }

  template <typename Call>
  static absl::Status RunGuarded(const Call& call) {
    return GuardTorch([&] {
      call();
      return absl::OkStatus();
    });
  }

  void WatchGradients() {
    state_.on_gradient = [this](size_t parameter) { buckets_.OnGradient(parameter); };
  }

  // It does in a sequence-to-sequence model that makes its decoder's input from the labels.
  bool PredictionNeedsTarget() {
    const Batch batch =
        TrialBatch(model_, 2, [](int64_t /*row*/, int64_t /*place*/) { return 1.0F; });
    const auto given = [&](float target) {
      state_.Revert();
      Seed(-1, 0);
      return evaluation_.PredictGiven(batch, target);
    };
    bool differs = false;
    RunGuarded([&] {
      const at::Tensor first = given(0);
      differs = first.defined() && !first.nan_to_num().equal(given(1).nan_to_num());
    }).IgnoreError();
    return differs;
  }

  // The trials' samples are synthetic, so a model may well refuse them.
  void FindCoupling() {
    if (std::min(training_.most_rows(), evaluation_.most_rows()) < kCouplingRows) return;
    const auto reset = [this](uint64_t seed) {
      state_.Revert();
      Seed(-1, seed);
    };
    RunGuarded([&] {
      couples_rows_ = CouplesRows(model_, evaluation_, reset) ||
                      (!has_batch_norm_ && CouplesRows(model_, training_, reset));
    }).IgnoreError();
    if (training_.findings().loss_by_row) return;
    RunGuarded([&] {
      if (combining() != Combining::kNone && LossAddsUp(model_, evaluation_, reset) &&
          (has_batch_norm_ || combining() == Combining::kSum ||
           LossAddsUp(model_, training_, reset))) {
        return;
      }
      for (UserPasses* passes : {&training_, &evaluation_}) {
        PassFindings found = passes->findings();
        found.combining = Combining::kNone;
        passes->set_findings(found);
      }
    }).IgnoreError();
  }

  absl::Status ProbeWith(float value) {
    // With one row, a batch's loss would look like a row's.
    const int64_t rows = std::min({std::clamp<int64_t>(settings_.micro_batch, 2, 3),
                                   training_.most_rows(), evaluation_.most_rows()});
    const Batch batch =
        TrialBatch(model_, rows, [value](int64_t /*row*/, int64_t /*place*/) { return value; });
    const PassFindings& found = training_.findings();
    absl::Status status = RunGuarded([&] {
      training_.Probe(batch);
      model_.schema.target.categories = ClassesOf(model_, found.reading);
      model_.ignore_index = found.ignore_index.value_or(model_.ignore_index);
    });
    if (status.ok()) status = Accumulate(batch, 0).status();
    status.Update(ClearGradients());
    if (status.ok()) status = RunGuarded([&] { evaluation_.Probe(batch, found.reading); });
    std::vector<float> outputs;
    return status.ok() ? Predict(batch, outputs) : status;
  }

  // Seeds LibTorch's generator from a part's first sample, so a step that is redone repeats its
  // random numbers.
  void Seed(int64_t pass, uint64_t id) const {
    at::Generator generator = at::globalContext().defaultGenerator(device_);
    const std::scoped_lock lock(generator.mutex());
    generator.set_current_seed(Draw(DropoutMask::PassKey(settings_.seed, pass), id));
  }

  double InParts(Collective& group, const Batch& batch, int64_t pass) {
    [[maybe_unused]] const FlushDenormals flush;
    const int64_t parts = (batch.rows() + training_rows_ - 1) / training_rows_;
    if (parts > 1 && needs_whole_batches())
      Refuse("the loss needs whole batches, but a pass may take at most ", training_rows_,
             " samples");
    sound_rows_ = batch.rows();
    at::Tensor total;
    counts_ = {0};
    for (int64_t part = 0; part < parts; ++part) {
      const Range rows = Range{0, batch.rows()}.Part(part, parts);
      if (part + 1 == parts && group.size() > 1) buckets_.Watch(group);
      const auto train = [&] {
        Seed(pass, batch.ids[rows.begin]);
        const LossSum loss = training_.Train(batch, rows, settings_.precision == Precision::kBf16);
        counts_.front() += loss.count;
        if (loss.sum.defined()) total = total.defined() ? total.add(loss.sum) : loss.sum;
      };
      if (rows.size() > 1) {
        train();
      } else if (!state_.RunAndUndoIfNan(train)) {
        --sound_rows_;
        if (std::exchange(told_of_lone_row_, true)) continue;
        settings_.notify(
            "a worker had a single sample to train on, which gives BatchNorm no variance; such a "
            "sample leaves the running statistics as they are");
      }
    }
    return total.defined() ? total.item<double>() : 0;
  }

  KeepLargeBuffers keep_large_buffers_;
  FastKernels fast_kernels_;
  UserConfig model_;
  EngineSettings settings_;
  at::Device device_;
  bool has_batch_norm_;
  bool couples_rows_ = false;
  UserPasses training_;
  UserPasses evaluation_;
  UserState state_;
  Buckets buckets_;
  std::shared_ptr<UserScores> scores_;
  std::vector<double> counts_;  // What WeightOf returns.
  std::vector<int64_t> output_shape_;
  int64_t training_rows_;
  int64_t predicting_rows_;
  int64_t sound_rows_ = 0;  // The rows of the last slice whose changes to the buffers were kept.
  bool told_of_lone_row_ = false;
};

// The probe's samples may be out of a model's range, and a GPU that meets such an index is unusable
// from then on. So a copy of the model is probed on the CPU.
absl::StatusOr<ProbeFindings> ProbeOnCpu(const UserConfig& model, EngineSettings settings,
                                         const UserFiles& files) {
  settings.device = nullptr;
  settings.precision = Precision::kFloat32;
  settings.optimizer = {.type = Optimizer::kSgd};  // It keeps no state.
  UserEngine engine(model, settings, at::kCPU, LoadPrograms(files, at::kCPU, [](const auto&) {}));
  MUSTER_RETURN_IF_ERROR(engine.Probe());
  return engine.findings();
}

// A list that the loss reads as it is, or not at all, is predicted as it is.
TableModel::Prediction PredictionOf(const UserConfig& model, const OutputReading& reading) {
  const std::vector<Feature>& targets = model.schema.targets;
  const bool list = targets.size() == 1 && targets.front().type == ColumnType::kList &&
                    targets.front().scale == 1 && targets.front().center == 0 &&
                    (reading.form != Loss::kBce || model.target_shape.size() > 1);
  return {reading.name, reading.name && (list || reading.form == Loss::kModel)};
}

}  // namespace

absl::StatusOr<UserEngineParts> MakeUserEngine(const UserConfig& model,
                                               const EngineSettings& settings, UserFiles files) {
  return GuardTorch([&]() -> absl::StatusOr<UserEngineParts> {
    const at::Device device = EnterDevice(settings);
    std::optional<ProbeFindings> findings;
    if (!device.is_cpu()) {
      MUSTER_ASSIGN_OR_RETURN(findings, ProbeOnCpu(model, settings, files));
    }
    Programs programs = LoadPrograms(std::exchange(files, {}), device, settings.notify);
    auto engine = std::make_unique<UserEngine>(model, settings, device, std::move(programs));
    if (findings) {
      engine->TakeFindings(*findings);
    } else {
      MUSTER_RETURN_IF_ERROR(engine->Probe());
    }
    const ProbeFindings found = engine->findings();
    const std::shared_ptr<UserScores> scores = engine->scores();
    const OutputReading& reading = found.evaluation.reading;
    return UserEngineParts{std::move(engine), found.classes, reading.form, scores,
                           PredictionOf(model, reading)};
  });
}

}  // namespace muster
