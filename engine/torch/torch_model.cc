#include "engine/torch/torch_model.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "ATen/ops/arange.h"
#include "ATen/ops/embedding.h"
#include "ATen/ops/zeros.h"
#include "c10/core/GradMode.h"
#include "core/data/schema.h"
#include "engine/api/dropout.h"
#include "engine/api/time_account.h"
#include "engine/fused/flush_denormals.h"

namespace muster {
namespace {

constexpr int64_t kLowHalf = 0xffffffff;

// Tensors have no unsigned arithmetic, but that of int64 wraps alike.
at::Tensor Times(const at::Tensor& x, uint64_t factor) {
  return x.mul(std::bit_cast<int64_t>(factor));
}

// x ^ (x >> bits), where x is unsigned.
at::Tensor XorShifted(const at::Tensor& x, int bits) {
  return x.bitwise_xor(x.bitwise_right_shift(bits).bitwise_and(INT64_MAX >> (bits - 1)));
}

// DropoutMask::UnitHash, by sample and unit.
at::Tensor UnitHashes(const at::Tensor& key, const at::Tensor& ids, int64_t units) {
  at::Tensor sample = Times(ids.add(1), kGoldenRatio64).add(key).unsqueeze(1);
  sample = XorShifted(
      Times(XorShifted(Times(XorShifted(sample, 30), kMixFactors[0]), 27), kMixFactors[1]), 31);
  const auto fold = [](const at::Tensor& x, int bits) {
    const at::Tensor low = x.bitwise_and(kLowHalf);
    return low.bitwise_xor(low.bitwise_right_shift(bits));
  };
  at::Tensor x = sample.add(at::arange(units, ids.options()), int64_t{DropoutMask::kUnitStep});
  x = Times(fold(x, 16), DropoutMask::kFirstFactor).bitwise_xor(sample.bitwise_right_shift(32));
  return fold(Times(fold(x, 13), DropoutMask::kSecondFactor), 16);
}

}  // namespace

TorchModel::TorchModel(const Tensors& shapes, EngineSettings settings, float dropout, int layers)
    : settings_(std::move(settings)),
      device_(EnterDevice(settings_)),
      dropout_(dropout),
      layers_(layers),
      updates_(at::zeros({}, device_)),
      training_rows_(settings_.micro_batch),
      predicting_rows_(settings_.micro_batch) {
  int64_t size = 0;
  for (const NamedTensor& tensor : shapes) size += std::ssize(tensor.values);
  for (at::Tensor& flat : slots_) flat = at::zeros({size}, device_);
  if (settings_.optimizer.average) average_ = at::zeros({size}, device_);
  GroupParameters(shapes);
  if (settings_.optimizer.sparse_embeddings && shapes.back().name == "embeddings.weight") {
    sparse_rows_ = shapes.back().shape.front();
  }

  // Parameters and their gradients are views, so that one call reduces or steps them all.
  int64_t offset = 0;
  for (const NamedTensor& tensor : shapes) {
    const auto view = [&](Slot slot) {
      return Flat(slot).narrow(0, offset, std::ssize(tensor.values)).view(tensor.shape).detach();
    };
    parameters_.push_back(view(Slot::kWeights).requires_grad_());
    parameters_.back().mutable_grad() = view(Slot::kGradients);
    // An approximation would give a gradient to embeddings that the batch did not use.
    if (tensor.name != "embeddings.weight")
      layout_.matrices.push_back(MatrixOf(offset, tensor.shape));
    offset += std::ssize(tensor.values);
  }
}

void TorchModel::GroupParameters(const Tensors& shapes) {
  const auto rules = RulesFor(settings_.optimizer, NamesOf(shapes));
  if (!rules.ok()) throw std::invalid_argument(std::string(rules.status().message()));
  for (auto rule = rules->begin(); const NamedTensor& tensor : shapes) {
    const int64_t end = stretches_.empty() ? 0 : stretches_.back().range.end;
    if (stretches_.empty() || stretches_.back().rule != *rule)
      stretches_.push_back({{end, end}, *rule});
    stretches_.back().range.end += std::ssize(tensor.values);
    ++rule;
  }
}

void TorchModel::WriteDropoutKeys(int64_t pass, int64_t* keys) const {
  for (int layer = 0; layer < layers_; ++layer) {
    const DropoutMask mask(dropout_, DropoutMask::PassKey(settings_.seed, pass), layer);
    keys[layer] = std::bit_cast<int64_t>(mask.key);
  }
}

at::Tensor TorchModel::Backward(const TorchBatch& batch) const {
  at::Tensor total;
  for (int64_t row = 0; row < batch.rows(); row += training_rows_) {
    TimeAccount::Spend(Activity::kForward);
    const at::Tensor loss =
        LossOf(batch.Part({row, std::min(batch.rows(), row + training_rows_)}),
               settings_.precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat);
    TimeAccount::Spend(Activity::kBackward);
    loss.backward();
    total = total.defined() ? total.add(loss.detach()) : loss.detach();
  }
  return total;
}

bool TorchModel::HalveMicroBatch(int64_t rows) {
  rows = std::min(rows, training_rows_);
  if (rows <= 1) return false;
  training_rows_ = (rows + 1) / 2;
  settings_.notify(ShrinkNotice(rows, training_rows_));
  return true;
}

at::Tensor TorchModel::Update(const at::Tensor& loss, const at::Tensor& weight,
                              const at::Tensor& lrs) const {
  TimeAccount::Spend(Activity::kOptimizer);
  [[maybe_unused]] const FlushDenormals flush;
  const at::Tensor& gradients = Flat(Slot::kGradients);
  const at::Tensor norm = GradientNorm(settings_.optimizer, gradients);
  const at::Tensor idle = weight.eq(0);
  at::Tensor finite = loss.isfinite().logical_and(norm.isfinite().logical_or(idle));
  const at::Tensor skip = finite.logical_not().logical_or(idle).to(at::kFloat);

  // This repeats OptimizerConfig::GradientScale on the device.
  at::Tensor scale = weight.reciprocal();
  if (const auto limit = settings_.optimizer.clip_norm) {
    scale = scale.mul(norm.mul(scale).add(1e-6).reciprocal().mul(*limit).clamp_max(1));
  }
  gradients.mul_(scale);
  updates_.add_(skip.eq(0));
  // Rows without a gradient get their state back. Shapes must not vary, for a graph's sake.
  const auto table = [this](Slot slot) {
    const int64_t size = sparse_rows_ * kEmbeddingSize;
    return Flat(slot).narrow(0, Flat(slot).numel() - size, size).view({-1, kEmbeddingSize});
  };
  at::Tensor used;
  std::vector<std::pair<at::Tensor, at::Tensor>> kept;
  if (sparse_rows_ > 0) {
    used = table(Slot::kGradients).ne(0).any(1, /*keepdim=*/true);
    for (const Slot slot : {Slot::kWeights, Slot::kFirstMoment, Slot::kSecondMoment}) {
      kept.emplace_back(table(slot), table(slot).clone());
    }
  }
  for (const auto& [range, rule] : stretches_) {
    std::array<at::Tensor, kSlots> parts = slots_;
    for (at::Tensor& part : parts) part = part.narrow(0, range.begin, range.size());
    const at::Tensor lr = lrs[static_cast<int64_t>(rule.rate)];
    StepOptimizer(rule, parts, updates_, rule.rate_factor == 1 ? lr : lr.mul(rule.rate_factor),
                  skip);
  }
  for (const auto& [now, before] : kept) now.copy_(now.where(used, before));
  if (const std::optional<double> decay = settings_.optimizer.average) {
    const at::Tensor share = updates_.eq(1).to(at::kFloat).clamp_min(1 - *decay).mul(skip.eq(0));
    average_.lerp_(Flat(Slot::kWeights), share);
  }
  gradients.zero_();
  return finite;
}

at::Tensor TorchModel::Embed(const at::Tensor& slots) const {
  return at::embedding(parameters_.back(), slots.clamp_min(0))
      .mul(slots.ge(0).unsqueeze(2))
      .flatten(1);
}

at::Tensor TorchModel::Drop(const at::Tensor& x, const TorchBatch& batch, int64_t layer) const {
  if (dropout_ == 0 || !batch.dropout_keys.defined()) return x;
  const DropoutMask mask(dropout_, /*pass_key=*/0, layer);
  const at::Tensor kept = UnitHashes(batch.dropout_keys[layer], batch.ids, x.numel() / x.size(0))
                              .ge(int64_t{mask.threshold});
  return x.mul(kept.view(x.sizes())).mul(mask.scale);
}

void TorchModel::InParts(const Batch& batch,
                         const std::function<void(const TorchBatch&, Range)>& predict) {
  if (batch.rows() == 0) return;
  const c10::NoGradGuard no_grad;
  const TorchBatch sent = RowPacking::Send(batch, device_);
  for (int64_t row = 0; row < batch.rows();) {
    const Range part = {row, std::min(batch.rows(), row + predicting_rows_)};
    try {
      predict(sent.Part(part), part);
      row = part.end;
    } catch (const c10::OutOfMemoryError&) {
      if (part.size() == 1) throw;
      predicting_rows_ = (part.size() + 1) / 2;
    }
  }
}

}  // namespace muster
