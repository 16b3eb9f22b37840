#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "ATen/ops/empty.h"
#include "ATen/ops/scalar_tensor.h"
#include "engine/api/torch_guard.h"
#include "engine/torch/device_steps.h"
#include "engine/torch/torch_model.h"

namespace muster {

// The torch engine: a TorchModel behind the Engine interface. A model family's subclass adds its
// loss and its predictions. `Interface` is Engine or derives from it.
template <typename Config, typename Interface = Engine>
// NOLINTNEXTLINE(misc-multiple-inheritance): `Interface` has no state.
class TorchReplica : public Interface, protected TorchModel {
 public:
  TorchReplica(const Config& model, const EngineSettings& settings, int layers)
      : TorchModel(ZeroTensors(model), settings, model.dropout, layers), model_(model) {}

  std::unique_ptr<StepQueue> MakeSteps(Samples& samples, int64_t draws) override {
    return settings().device == nullptr ? nullptr : MakeDeviceSteps(*this, samples, draws);
  }

  absl::StatusOr<double> Accumulate(const Batch& batch, int64_t pass) override {
    MUSTER_RETURN_IF_ERROR(Check(batch));
    if (batch.rows() == 0) return 0.0;
    return GuardTorch([&]() -> absl::StatusOr<double> {
      TorchBatch sent = RowPacking::Send(batch, device());
      const at::Tensor keys = at::empty({layers()}, at::kLong);
      WriteDropoutKeys(pass, keys.data_ptr<int64_t>());
      sent.dropout_keys = keys.to(device());
      return Backward(sent).template item<double>();
    });
  }

  absl::Status Reduce(Collective& group, std::span<float> tally) override {
    return GuardTorch([&] { return TorchModel::Reduce(group, tally); });
  }

  absl::StatusOr<bool> Apply(const muster::Update& update) override {
    return GuardTorch([&]() -> absl::StatusOr<bool> {
      const auto number = [this](double value) { return at::scalar_tensor(value, device()); };
      SetUpdates(update.number - 1);
      std::vector<float> lrs(rates(), static_cast<float>(update.lr));
      std::ranges::transform(update.rates, lrs.begin(),
                             [](const Rate& rate) { return static_cast<float>(rate.lr); });
      return TorchModel::Update(number(0), number(update.total_weight),
                                Borrow(lrs.data(), {rates()}).to(device()))
          .template item<bool>();
    });
  }

  absl::Status ClearGradients() override {
    return GuardTorch([&] {
      Flat(Slot::kGradients).zero_();
      return absl::OkStatus();
    });
  }

  int64_t gradient_count() const override { return Flat(Slot::kGradients).numel(); }

  // The engine must have been made with one thread.
  absl::StatusOr<double> AccumulateExactly(std::span<const Batch> batches, int64_t pass,
                                           std::span<double> losses, FixedGradients sums) override {
    return GuardTorch([&]() -> absl::StatusOr<double> {
      float largest = 0;
      for (size_t i = 0; i < batches.size(); ++i) {
        MUSTER_ASSIGN_OR_RETURN(losses[i], this->Accumulate(batches[i], pass));
        largest = std::max(largest, DrainFixed(Flat(Slot::kGradients), sums));
      }
      return largest;
    });
  }

  absl::Status TakeGradients(FixedGradients sums) override {
    return GuardTorch([&] {
      TakeFixed(sums, Flat(Slot::kGradients));
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Tensors> Export(Slot slot) const override {
    return GuardTorch([&]() -> absl::StatusOr<Tensors> {
      Tensors tensors = ZeroTensors(model_);
      Zip(tensors, slot, [](const at::Tensor& host, const at::Tensor& own) { host.copy_(own); });
      return tensors;
    });
  }

  absl::Status Import(Slot slot, const Tensors& tensors) override {
    MUSTER_RETURN_IF_ERROR(CheckShapes(ZeroTensors(model_), tensors));
    return GuardTorch([&] {
      Zip(tensors, slot, [](const at::Tensor& host, const at::Tensor& own) { own.copy_(host); });
      return absl::OkStatus();
    });
  }

 protected:
  const Config& model() const { return model_; }

 private:
  // Calls `visit` with each of `tensors` and its part of the slot, both flat.
  template <typename Visit>
  void Zip(const Tensors& tensors, Slot slot, const Visit& visit) const {
    int64_t offset = 0;
    for (const NamedTensor& tensor : tensors) {
      const int64_t size = std::ssize(tensor.values);
      visit(Borrow(tensor.values.data(), {size}), Flat(slot).narrow(0, offset, size));
      offset += size;
    }
  }

  Config model_;
};

// Makes a TorchReplica that has its first weights.
template <typename Replica, typename Config>
absl::StatusOr<std::unique_ptr<Replica>> MakeTorch(const Config& model,
                                                   const EngineSettings& settings) {
  return GuardTorch([&]() -> absl::StatusOr<std::unique_ptr<Replica>> {
    auto engine = std::make_unique<Replica>(model, settings);
    MUSTER_RETURN_IF_ERROR(engine->Import(Slot::kWeights, InitialWeights(model, settings.seed)));
    return engine;
  });
}

}  // namespace muster
