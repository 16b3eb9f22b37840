#include "engine/torch/device_steps.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "ATen/ops/arange.h"
#include "ATen/ops/empty.h"
#include "ATen/ops/zeros.h"
#include "engine/api/time_account.h"
#include "engine/api/torch_guard.h"
#include "engine/device/device.h"

namespace muster {
namespace {

constexpr int kDepth = 4;
constexpr int64_t kMemoryShare = 4;  // The samples may take one part in this many of what is free.
constexpr int64_t kWordsPerLoad = 1 << 20;

// The int64 words that go to the device for a step: the row count, the learning rates, the dropout
// keys, and then either the samples' indexes or their packed rows.
enum InputWord : uint8_t { kRows, kRates };
// The floats that come back from the device. The ids of the samples that were used follow them.
enum Figure : uint8_t { kLoss, kWeight, kFinite };
constexpr int64_t kFigureWords = 2;

class DeviceSteps : public StepQueue {
 public:
  DeviceSteps(TorchModel& model, Samples& samples, int64_t draws)
      : model_(model), device_(*model.settings().device), samples_(samples), draws_(draws) {}

  absl::Status Begin(Collective& group, int64_t updates) override {
    group_ = &group;
    capacity_ = pushed_ = popped_ = 0;
    return GuardTorch([&] {
      model_.Flat(Slot::kGradients).zero_();
      model_.SetUpdates(updates);
      return packing_ ? absl::OkStatus() : LoadSamples();
    });
  }

  int depth() const override { return alone() ? kDepth : 1; }

  absl::Status Push(const StepRequest& request) override {
    if (!held_.defined()) MUSTER_RETURN_IF_ERROR(samples_.Gather(request.indexes, batch_));
    const int64_t rows = held_.defined() ? std::ssize(request.indexes) : batch_.rows();
    return GuardTorch([&] {
      if (std::max<int64_t>(rows, 1) > capacity_) Prepare(request, rows);
      PendingStep& pending = pending_steps_[pushed_ % kDepth];
      Send(request, rows, pending);
      TimeAccount::Spend(Activity::kDevice);
      if (rows > 0) {
        compute_();
      } else {
        outputs_.zero_();
      }
      Fetch(pending);
      pending.rows = rows;
      ++pushed_;
      return absl::OkStatus();
    });
  }

  absl::StatusOr<StepOutcome> Pop() override {
    PendingStep& pending = pending_steps_[popped_++ % kDepth];
    return GuardTorch([&]() -> absl::StatusOr<StepOutcome> {
      TimeAccount::Spend(Activity::kDevice);
      pending.await();
      StepOutcome outcome{{pending.Read(kLoss), pending.Read(kWeight)}, true, pending.rows};
      const int64_t* ids = pending.outputs.const_data_ptr<int64_t>() + kFigureWords;
      for (const int64_t id : std::span(ids, pending.rows)) outcome.tally.ledger.Add(id);
      if (!alone()) MUSTER_RETURN_IF_ERROR(ReduceAndUpdate(pending, outcome.tally));
      outcome.finite = pending.rows == 0 && alone() ? true : pending.Read(kFinite) != 0;
      return outcome;
    });
  }

 private:
  // The buffers of one step that is under way.
  struct PendingStep {
    at::Tensor inputs;
    at::Tensor uploaded;  // The device's copy of `inputs`.
    at::Tensor outputs;
    Device::Work await;
    int64_t rows = 0;

    float Read(Figure figure) const {
      return static_cast<const float*>(outputs.const_data_ptr())[figure];
    }
  };

  bool alone() const { return group_->size() == 1; }
  int64_t rate_words() const { return (model_.rates() + 1) / 2; }
  int64_t first_key() const { return kRates + rate_words(); }
  int64_t header() const { return first_key() + model_.layers(); }
  int64_t words_per_row() const { return held_.defined() ? 1 : packing_->words(); }
  at::Tensor FigureOf(Figure figure) const { return outputs_.view(at::kFloat)[figure]; }
  at::TensorOptions Words() const { return at::TensorOptions(model_.device()).dtype(at::kLong); }

  absl::Status LoadSamples() {
    MUSTER_RETURN_IF_ERROR(samples_.Gather({}, batch_));
    MUSTER_RETURN_IF_ERROR(model_.Check(batch_));
    const RowPacking packing(batch_);
    const int64_t count = samples_.size();
    const int64_t bytes = count * packing.words() * int64_t{sizeof(int64_t)};
    if (samples_.held() && count <= draws_ && bytes <= device_.FreeBytes() / kMemoryShare) {
      const at::Tensor all = at::empty({count, packing.words()}, Words());
      const int64_t stride = std::max<int64_t>(1, kWordsPerLoad / packing.words());
      std::vector<int64_t> indexes;
      for (int64_t first = 0; first < count; first += stride) {
        indexes.resize(std::min(stride, count - first));
        std::iota(indexes.begin(), indexes.end(), first);
        MUSTER_RETURN_IF_ERROR(samples_.Gather(indexes, batch_));
        const at::Tensor part = at::empty({batch_.rows(), packing.words()}, at::kLong);
        packing.Pack(batch_, part.data_ptr<int64_t>());
        all.narrow(0, first, std::ssize(indexes)).copy_(part);
      }
      held_ = all;
    }
    packing_ = std::make_unique<RowPacking>(packing);
    return absl::OkStatus();
  }

  // Makes the buffers and the work for slices of up to `rows`.
  void Prepare(const StepRequest& request, int64_t rows) {
    device_.RecordEvent()();
    compute_ = update_ = nullptr;
    capacity_ = std::max<int64_t>(rows, 1);
    inputs_ = at::zeros({header() + capacity_ * words_per_row()}, Words());
    outputs_ = at::zeros({kFigureWords + capacity_}, Words());
    places_ = at::arange(capacity_, Words());
    for (PendingStep& pending : pending_steps_) {
      pending.inputs = device_.AllocateHostWords(inputs_.numel()).zero_();
      pending.uploaded = at::empty({inputs_.numel()}, Words());
      // A step that has not been popped keeps its results.
      const at::Tensor before =
          std::exchange(pending.outputs, device_.AllocateHostWords(outputs_.numel()));
      if (before.defined()) {
        const int64_t kept = std::min(before.numel(), outputs_.numel());
        pending.outputs.narrow(0, 0, kept).copy_(before.narrow(0, 0, kept));
      }
    }
    device_.RecordEvent()();
    Send(request, rows, pending_steps_[pushed_ % kDepth]);
    inputs_[kRows].zero_();  // With every row masked, a step changes nothing.
    while (true) {
      try {
        WarmUpAndCapture();
        break;
      } catch (const c10::OutOfMemoryError&) {
        compute_ = update_ = nullptr;
        model_.Flat(Slot::kGradients).zero_();
        if (!model_.HalveMicroBatch(capacity_)) throw;
      }
    }
    device_.RecordEvent()();
  }

  void WarmUpAndCapture() {
    const Device::Work update = [this] { Update(); };
    const Device::Work compute = [this, whole = alone()] {
      Compute();
      if (whole) Update();
    };
    for (int round = 0; round < 2; ++round) {
      Compute();
      Update();
    }
    compute_ = compute;
    update_ = update;
    if (!device_.captures()) return;
    try {
      compute_ = device_.Capture(compute);
      if (!alone()) update_ = device_.Capture(update);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      model_.settings().notify(
          absl::StrCat("the device makes plain, slower steps, because it ",
                       "could not capture one: ", error.what_without_backtrace()));
    }
  }

  void Send(const StepRequest& request, int64_t rows, const PendingStep& pending) {
    auto* const words = pending.inputs.data_ptr<int64_t>();
    words[kRows] = rows;
    for (auto* next = reinterpret_cast<char*>(words + kRates); const Rate& rate : request.rates) {
      const auto lr = static_cast<float>(rate.lr);
      std::memcpy(std::exchange(next, next + sizeof lr), &lr, sizeof lr);
    }
    model_.WriteDropoutKeys(request.pass, words + first_key());
    int64_t* const first = words + header();
    if (held_.defined()) {
      std::ranges::copy(request.indexes, first);
    } else {
      packing_->Pack(batch_, first);
    }
    // Masked rows repeat a real one, so that they are finite if it is.
    for (int64_t row = std::max<int64_t>(rows, 1); row < capacity_; ++row) {
      std::copy_n(first, words_per_row(), first + row * words_per_row());
    }
    device_.Upload(pending.inputs, pending.uploaded);
    inputs_.copy_(pending.uploaded);
  }

  void Fetch(PendingStep& pending) {
    device_.Download(outputs_, pending.outputs);
    pending.await = device_.RecordEvent();
  }

  void Compute() const {
    const at::Tensor given = inputs_.narrow(0, header(), capacity_ * words_per_row());
    TorchBatch batch = packing_->Unpack(held_.defined() ? held_.index_select(0, given)
                                                        : given.view({capacity_, -1}));
    batch.weights = batch.weights.mul(places_.lt(inputs_[kRows]));
    batch.dropout_keys = inputs_.narrow(0, first_key(), model_.layers());
    FigureOf(kLoss).copy_(model_.Backward(batch));
    FigureOf(kWeight).copy_(batch.weights.sum());
    outputs_.narrow(0, kFigureWords, capacity_).copy_(batch.ids);
  }

  void Update() const {
    const at::Tensor rates = inputs_.narrow(0, kRates, rate_words()).view(at::kFloat);
    FigureOf(kFinite).copy_(model_.Update(FigureOf(kLoss), FigureOf(kWeight), rates));
  }

  absl::Status ReduceAndUpdate(PendingStep& pending, Tally& tally) {
    Tally::Floats sums = tally.ToFloats();
    TimeAccount::Spend(Activity::kExchange);
    MUSTER_RETURN_IF_ERROR(model_.Reduce(*group_, sums));
    TimeAccount::Spend(Activity::kOptimizer);
    tally = Tally::FromFloats(sums);
    FigureOf(kLoss).fill_(tally.loss);
    FigureOf(kWeight).fill_(tally.weight);
    update_();
    Fetch(pending);
    pending.await();
    return absl::OkStatus();
  }

  TorchModel& model_;
  Device& device_;
  Samples& samples_;
  int64_t draws_;
  Collective* group_ = nullptr;

  std::unique_ptr<const RowPacking> packing_;
  at::Tensor held_;  // All the samples, if they are on the device.
  Batch batch_;

  int64_t capacity_ = 0;
  at::Tensor inputs_;
  at::Tensor outputs_;
  at::Tensor places_;     // 0, 1, 2, ...
  Device::Work compute_;  // Includes the update, for a member that is alone.
  Device::Work update_;

  std::array<PendingStep, kDepth> pending_steps_;
  int64_t pushed_ = 0;
  int64_t popped_ = 0;
};

}  // namespace

std::unique_ptr<StepQueue> MakeDeviceSteps(TorchModel& model, Samples& samples, int64_t draws) {
  return std::make_unique<DeviceSteps>(model, samples, draws);
}

}  // namespace muster
