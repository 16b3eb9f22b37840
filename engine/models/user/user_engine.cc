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

// Whether the first rows of two outputs differ by more than rounding.
bool Differ(const at::Tensor& a, const at::Tensor& b, int64_t rows) {
  const at::Tensor first = a.narrow(0, 0, rows);
  return first.sub(b.narrow(0, 0, rows)).abs().max().item<double>() >
         1e-6 + 1e-4 * first.abs().max().item<double>();
}

// What an engine learns of its model by trying it.
struct ProbeFindings {
  OutputReading training;
  OutputReading evaluation;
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
    // The probe's samples are synthetic, so a model may well refuse them.
    RunGuarded([this] { couples_rows_ = CouplesRows(); }).IgnoreError();
    return RunGuarded([this] {
      state_.Revert();
      state_.CheckParametersUnchanged();
    });
  }

  ProbeFindings findings() const {
    return {training_.reading(), evaluation_.reading(), model_.schema.target.categories,
            couples_rows_};
  }

  // Takes Probe's place, with the findings of another engine for the same model.
  void TakeFindings(const ProbeFindings& findings) {
    training_.set_reading(findings.training);
    evaluation_.set_reading(findings.evaluation);
    model_.schema.target.categories = findings.classes;
    couples_rows_ = findings.couples_rows;
    WatchGradients();
  }

  bool couples_rows() const override { return couples_rows_; }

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
      if (!IsOutOfMemory(loss.status()) || rows <= 1) return loss;
      // A bucket whose all-reduce has begun already holds complete gradients, so it stays valid.
      training_rows_ = (rows + 1) / 2;
      settings_.notify(ShrinkNotice(rows, training_rows_));
      MUSTER_RETURN_IF_ERROR(RunGuarded([this] { state_.Clear(); }));
    }
  }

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
    return GuardTorch([&]() -> absl::StatusOr<bool> { return state_.Apply(update); });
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
    for (size_t i = 0; i < batches.size(); ++i) {
      MUSTER_ASSIGN_OR_RETURN(losses[i], Accumulate(batches[i], pass));
      MUSTER_RETURN_IF_ERROR(RunGuarded([&] {
        state_.Share(sound_rows_);
        largest = std::max(largest, DrainFixed(state_.gradients(), sums));
        if (!WideSums(state_.shares(), sums).Add()) largest = HUGE_VALF;
        state_.Revert();
      }));
    }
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
    const int64_t width = model_.outputs();
    outputs.resize(batch.rows() * width);
    for (int64_t row = 0; row < batch.rows();) {
      const Range part = {row, std::min(batch.rows(), row + predicting_rows_)};
      const absl::Status status = RunGuarded([&] {
        Seed(-1, batch.ids[row]);
        Borrow(&outputs[row * width], {part.size(), width}).copy_(evaluation_.Predict(batch, part));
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

  absl::StatusOr<Tensors> Export(Slot slot) const override {
    return GuardTorch([&]() -> absl::StatusOr<Tensors> { return state_.Export(slot); });
  }

  absl::Status Import(Slot slot, const Tensors& tensors) override {
    return GuardTorch([&] { return state_.Import(slot, tensors); });
  }

 private:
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

  // Whether the outputs of two samples change when the rest of their batch is replaced or removed.
  bool CouplesRows() {
    constexpr int64_t kRows = 4;
    if (std::min(training_.most_rows(), evaluation_.most_rows()) < kRows) return false;
    const auto outputs = [this](UserPasses& passes, uint64_t others, int64_t rows, uint64_t seed) {
      // Zeros and ones suit any type, as numbers, masks and indexes. The first two rows never
      // change.
      const Batch batch = TrialBatch(model_, kRows, [others](int64_t row, int64_t place) {
        return static_cast<float>((Draw(0, place) + (2 * row >= kRows ? others : 0)) % 2);
      });
      Seed(-1, seed);
      at::Tensor result = passes.Predict(batch, {0, rows}).clone();
      state_.Revert();
      return result;
    };
    const auto couples = [&](UserPasses& passes) {
      const at::Tensor whole = outputs(passes, 0, kRows, 0);
      if (Differ(whole, outputs(passes, 1, kRows, 0), 2)) return true;
      // Random numbers depend on the batch's size too.
      return !Differ(whole, outputs(passes, 0, kRows, 1), kRows) &&
             Differ(whole, outputs(passes, 0, 2, 0), 2);
    };
    return couples(evaluation_) || (!has_batch_norm_ && couples(training_));
  }

  absl::Status ProbeWith(float value) {
    const Batch batch = TrialBatch(model_, std::min<int64_t>({3, training_rows_, predicting_rows_}),
                                   [value](int64_t /*row*/, int64_t /*place*/) { return value; });
    OutputReading reading;
    absl::Status status = RunGuarded([&] {
      reading = training_.Probe(batch);
      model_.schema.target.categories = ClassesOf(model_, reading.width);
    });
    if (status.ok()) status = Accumulate(batch, 0).status();
    status.Update(ClearGradients());
    if (status.ok()) status = RunGuarded([&] { evaluation_.Probe(batch, reading); });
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
    sound_rows_ = batch.rows();
    at::Tensor total;
    for (int64_t part = 0; part < parts; ++part) {
      const Range rows = Range{0, batch.rows()}.Part(part, parts);
      if (part + 1 == parts && group.size() > 1) buckets_.Watch(group);
      const auto train = [&] {
        Seed(pass, batch.ids[rows.begin]);
        const at::Tensor loss =
            training_.Train(batch, rows, settings_.precision == Precision::kBf16);
        total = total.defined() ? total.add(loss) : loss;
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
    std::vector<std::string> classes = engine->findings().classes;
    return UserEngineParts{std::move(engine), std::move(classes)};
  });
}

}  // namespace muster
