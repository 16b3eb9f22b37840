#include "engine/models/user/user_state.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ATen/ops/scalar_tensor.h"
#include "ATen/ops/where.h"
#include "ATen/ops/zeros.h"
#include "core/base/wording.h"
#include "engine/fused/parallel.h"
#include "engine/torch/torch_step.h"
#include "torch/csrc/autograd/function_hook.h"
#include "torch/csrc/autograd/variable.h"

namespace muster {
namespace {

// Each tensor starts a cache line, as it would on its own.
int64_t Padded(int64_t size) { return (size + kLineFloats - 1) / kLineFloats * kLineFloats; }

// Returns a part of `flat` with the shape of `like`. Autograd treats it as a separate tensor, not
// as a view that shares the version counter of `flat`.
at::Tensor PartOf(const at::Tensor& flat, int64_t offset, const at::Tensor& like) {
  return flat.narrow(0, offset, like.numel()).view(like.sizes()).variable_data();
}

const char* SafetensorsType(at::ScalarType type) {
  static const std::map<at::ScalarType, const char*> kNames = {
      {at::kFloat, "F32"}, {at::kDouble, "F64"}, {at::kHalf, "F16"},  {at::kBFloat16, "BF16"},
      {at::kLong, "I64"},  {at::kInt, "I32"},    {at::kShort, "I16"}, {at::kChar, "I8"},
      {at::kByte, "U8"},   {at::kBool, "BOOL"}};
  const auto found = kNames.find(type);
  if (found == kNames.end())
    Refuse("the model holds ", TypeName(type), ", which Muster cannot save");
  return found->second;
}

// Returns the values that a buffer's changes are measured from. They are finite, though a buffer
// may begin at infinity, as a running minimum does.
at::Tensor BaseOf(const at::Tensor& kept) {
  return kept.is_floating_point() ? kept.nan_to_num(0, 0, 0) : kept.to(at::kLong);
}

class GradientHook : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientHook(std::function<void()> call) : call_(std::move(call)) {}
  void operator()(const at::Tensor& /*parameter*/) override { call_(); }

 private:
  std::function<void()> call_;
};

}  // namespace

UserState::UserState(std::vector<ModelTensor> tensors, const std::set<at::ScalarType>& cast,
                     const EngineSettings& settings, at::Device device)
    : tensors_(std::move(tensors)),
      optimizer_(settings.optimizer),
      device_(device),
      on_device_(settings.device != nullptr),
      threads_(settings.threads),
      keeps_frozen_(settings.keeps_frozen) {
  AllocateFlatTensors(cast);
  Bind(cast);
}

UserState::~UserState() {
  for (const Trained& trained : trained_) {
    torch::autograd::impl::set_post_acc_grad_hooks(tensors_[trained.tensor].handles.front(),
                                                   nullptr);
  }
}

void UserState::FindRules() {
  std::vector<std::vector<std::string>> names;
  names.reserve(trained_.size());
  for (const Trained& trained : trained_) names.push_back(tensors_[trained.tensor].names);
  const absl::StatusOr<std::vector<StepRule>> rules = RulesFor(optimizer_, names);
  if (!rules.ok()) Refuse(rules.status().message());
  for (size_t i = 0; i < trained_.size(); ++i) trained_[i].rule = (*rules)[i];
}

void UserState::AllocateFlatTensors(const std::set<at::ScalarType>& cast) {
  int64_t size = 0;
  for (const ModelTensor& tensor : tensors_) {
    const at::Tensor& given = tensor.handles.front();
    const at::ScalarType type =
        cast.contains(given.scalar_type()) ? at::kFloat : given.scalar_type();
    SafetensorsType(type);
    int64_t& offset = offsets_.emplace_back();
    if (tensor.kind != ModelTensor::Kind::kParameter) {
      int64_t& filled = pools_[type].size;
      offset = std::exchange(filled, filled + Padded(given.numel()));
    } else if (given.requires_grad()) {
      offset = std::exchange(size, size + Padded(given.numel()));
      trained_.push_back({offsets_.size() - 1, {offset, size}});
    }
  }
  FindRules();
  updates_.resize(trained_.size());
  usage_.resize(1 + trained_.size());

  int64_t shared = Padded(std::ssize(usage_));
  int64_t changes = 0;
  for (const auto& [type, pool] : pools_) changes += pool.size;
  sums_ = at::zeros({shared + changes + size}, device_);
  for (auto& [type, pool] : pools_) {
    pool.live = at::zeros({pool.size}, at::TensorOptions(device_).dtype(type));
    pool.kept = pool.live.clone();
    if (optimizer_.average) pool.average = pool.live.clone();
    pool.changes = sums_.narrow(0, std::exchange(shared, shared + pool.size), pool.size);
  }
  const bool adam = optimizer_.type != Optimizer::kSgd;
  const auto zeros = [&](bool needed) {
    return needed ? at::zeros({size}, device_) : at::Tensor();
  };
  const bool momentum =
      std::ranges::any_of(trained_, [](const Trained& each) { return each.rule.momentum != 0; });
  slots_ = {zeros(true), sums_.narrow(0, shared, size), zeros(adam || momentum), zeros(adam)};
  average_ = zeros(optimizer_.average.has_value());
}

void UserState::Bind(const std::set<at::ScalarType>& cast) {
  const auto& [weights, gradients, first_moment, second_moment] = slots_;
  size_t trained = 0;
  for (size_t t = 0; t < tensors_.size(); ++t) {
    const at::Tensor& first = tensors_[t].handles.front();
    const at::Tensor given = first.variable_data();
    const at::ScalarType type =
        cast.contains(given.scalar_type()) ? at::kFloat : given.scalar_type();
    const bool trains = trained < trained_.size() && trained_[trained].tensor == t;
    at::Tensor live;
    if (tensors_[t].kind != ModelTensor::Kind::kParameter) {
      live = PartOf(pools_[type].live, offsets_[t], given).copy_(given);
      stored_.push_back(PartOf(pools_[type].kept, offsets_[t], given).copy_(given));
    } else {
      live = trains ? PartOf(weights, offsets_[t], given).copy_(given)
                    : given.to(device_, type).contiguous();
      stored_.push_back(live);
    }
    for (const at::Tensor& handle : tensors_[t].handles) handle.set_data(live);
    versions_.push_back(first._version());
    if (!trains) continue;
    first.mutable_grad() = PartOf(gradients, offsets_[t], given);
    torch::autograd::impl::set_post_acc_grad_hooks(
        first, std::make_unique<GradientHook>([this, index = trained++] {
          usage_[1 + index] = 1;
          if (on_gradient) on_gradient(index);
        }));
  }
}

std::vector<GradientMatrix> UserState::GradientMatrices() const {
  std::vector<GradientMatrix> matrices;
  matrices.reserve(trained_.size());
  for (const Trained& trained : trained_)
    matrices.push_back(MatrixOf(trained.range.begin, stored_[trained.tensor].sizes()));
  return matrices;
}

void UserState::Share(int64_t rows) {
  usage_.front() = static_cast<float>(rows);
  sums_.narrow(0, 0, std::ssize(usage_)).copy_(Borrow(usage_.data(), {std::ssize(usage_)}));
  for (const auto& [type, pool] : pools_) {
    const at::Tensor base = BaseOf(pool.kept);
    pool.changes.copy_(pool.live.to(base.scalar_type()).sub(base))
        .masked_fill_(pool.live.eq(pool.kept), 0)
        .mul_(rows);
  }
}

void UserState::KeepMeanChanges(float rows) {
  for (const auto& [type, pool] : pools_) {
    at::Tensor change = pool.changes.div(std::max(rows, 1.0F));
    if (!pool.kept.is_floating_point()) change = change.round().to(at::kLong);
    pool.live.copy_(at::where(change.eq(0), pool.kept, BaseOf(pool.kept).add(change)));
  }
}

double UserState::Norm() const {
  if (on_device_) return GradientNorm(optimizer_, gradients()).item<double>();
  return std::sqrt(SupportedKernels().front().sum_of_squares(gradients().data_ptr<float>(),
                                                             gradients().numel()));
}

bool UserState::Apply(const Update& update) {
  const double norm = Norm();
  const bool finite = std::isfinite(norm);
  if (finite) {
    if (shared_) {
      Borrow(usage_.data(), {std::ssize(usage_)}).copy_(sums_.narrow(0, 0, std::ssize(usage_)));
      KeepMeanChanges(usage_.front());
    }
    for (const auto& [type, pool] : pools_) pool.kept.copy_(pool.live);
    Step(update, optimizer_.GradientScale(norm, update.total_weight));
    if (optimizer_.average) MoveAverage(update.number == 1 ? 1 : 1 - *optimizer_.average);
  }
  Revert();
  if (!finite) sums_.zero_();
  return finite;
}

void UserState::MoveAverage(double share) const {
  const auto move = [share](const at::Tensor& average, const at::Tensor& values) {
    if (share == 1 || !values.is_floating_point()) return average.copy_(values);
    return average.lerp_(values, share);
  };
  move(average_, slots_.front());
  // A buffer may hold infinities, as a mask does, whose difference is NaN.
  for (const auto& [type, pool] : pools_) {
    move(pool.average, pool.kept)
        .copy_(at::where(pool.average.isfinite(), pool.average, pool.kept));
  }
}

void UserState::Step(const Update& update, double scale) {
  // Adjacent parameters with one rule and equal counts of updates go in one call.
  for (size_t first = 0, end = 0; first < trained_.size(); first = end) {
    const int64_t updates = updates_[first];
    const StepRule& rule = trained_[first].rule;
    while (end < trained_.size() && usage_[1 + end] > 0 && updates_[end] == updates &&
           trained_[end].rule == rule) {
      ++updates_[end++];
    }
    if (end == first) {
      ++end;
      continue;
    }
    StepArgs step = update.For(rule);
    step.number = updates + 1;
    StepRange({trained_[first].range.begin, trained_[end - 1].range.end}, step, scale);
  }
}

void UserState::StepRange(Range range, const StepArgs& step, double scale) const {
  if (!on_device_) {
    const auto at = [&](Slot slot) {
      const at::Tensor& flat = slots_[static_cast<size_t>(slot)];
      return (flat.defined() ? flat : gradients()).data_ptr<float>() + range.begin;
    };
    return StepOptimizerInParallel(step, static_cast<float>(scale),
                                   {range.size(), at(Slot::kWeights), at(Slot::kGradients),
                                    at(Slot::kFirstMoment), at(Slot::kSecondMoment)},
                                   threads_);
  }
  std::array<at::Tensor, kSlots> parts = slots_;
  for (at::Tensor& part : parts) {
    if (part.defined()) part = part.narrow(0, range.begin, range.size());
  }
  const at::Tensor& part = parts[static_cast<size_t>(Slot::kGradients)].mul_(scale);
  StepOptimizer(step.rule, parts, at::scalar_tensor(step.number, device_),
                at::scalar_tensor(step.lr, device_), std::nullopt);
  part.zero_();
}

void UserState::Revert() {
  for (const auto& [type, pool] : pools_) pool.live.copy_(pool.kept);
  std::ranges::fill(usage_, 0);
  shared_ = false;
}

void UserState::Clear() {
  Revert();
  sums_.zero_();
}

void UserState::CheckParametersUnchanged() const {
  for (size_t t = 0; t < tensors_.size(); ++t) {
    const ModelTensor& tensor = tensors_[t];
    if (tensor.kind != ModelTensor::Kind::kParameter ||
        tensor.handles.front()._version() == versions_[t])
      continue;
    Refuse("the model changes its parameter ", Quoted(tensor.names.front()),
           " as it runs, which would drive the workers apart. Make it a buffer, or leave it to the "
           "optimizer.");
  }
}

bool UserState::RunAndUndoIfNan(const std::function<void()>& pass) {
  std::map<at::ScalarType, at::Tensor> before;
  for (const auto& [type, pool] : pools_) before[type] = pool.live.clone();
  pass();
  const bool spoiled = std::ranges::any_of(pools_, [&](const auto& entry) {
    return entry.second.live.isnan().gt(before[entry.first].isnan()).any().is_nonzero();
  });
  if (!spoiled) return true;
  for (const auto& [type, pool] : pools_) pool.live.copy_(before[type]);
  return false;
}

at::Tensor UserState::AverageOf(size_t tensor) const {
  const at::Tensor& stored = stored_[tensor];
  if (tensors_[tensor].kind != ModelTensor::Kind::kParameter)
    return PartOf(pools_.at(stored.scalar_type()).average, offsets_[tensor], stored);
  return tensors_[tensor].handles.front().requires_grad()
             ? PartOf(average_, offsets_[tensor], stored)
             : stored;
}

std::vector<UserState::Entry> UserState::EntriesOf(Slot slot, bool whole) const {
  std::vector<Entry> entries;
  const bool weights = slot == Slot::kWeights || slot == Slot::kAverage;
  const at::Tensor flat = weights ? at::Tensor() : slots_[static_cast<size_t>(slot)];
  for (const Trained& trained : flat.defined() ? trained_ : std::vector<Trained>()) {
    entries.push_back({tensors_[trained.tensor].names.front(),
                       PartOf(flat, trained.range.begin, stored_[trained.tensor]), true});
  }
  // The weights are what a state_dict has. Buffers that it leaves out go with the first moment.
  for (size_t t = 0; t < tensors_.size(); ++t) {
    const ModelTensor& tensor = tensors_[t];
    const bool trained = tensor.handles.front().requires_grad();
    const bool frozen = tensor.kind == ModelTensor::Kind::kParameter && !trained;
    if (tensor.kind == ModelTensor::Kind::kUnsavedBuffer ? slot != Slot::kFirstMoment : !weights)
      continue;
    if (frozen && !whole && !keeps_frozen_) continue;
    for (const std::string& name : tensor.names)
      entries.push_back({name, slot == Slot::kAverage ? AverageOf(t) : stored_[t], trained});
  }
  if (slot == Slot::kFirstMoment) {
    entries.push_back({"@updates", Borrow(updates_.data(), {std::ssize(updates_)}), false});
  }
  // Readers that map a file need each tensor aligned.
  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry& entry) { return entry.values.element_size(); });
  return entries;
}

Tensors UserState::Export(Slot slot, bool whole) const {
  Tensors tensors;
  for (const auto& [name, values, trained] : EntriesOf(slot, whole)) {
    NamedTensor& tensor =
        tensors.emplace_back(NamedTensor{.name = name,
                                         .shape = values.sizes().vec(),
                                         .dtype = SafetensorsType(values.scalar_type())});
    if (values.numel() == 0) continue;
    if (trained) {
      tensor.values.resize(values.numel());
    } else {
      tensor.raw.resize(values.nbytes());
    }
    at::from_blob(tensor.bytes().data(), tensor.shape, values.scalar_type()).copy_(values);
  }
  return tensors;
}

absl::Status UserState::Import(Slot slot, bool whole, const Tensors& tensors) {
  const std::vector<Entry> entries = EntriesOf(slot, whole);
  const auto alike = [](const Entry& entry, const NamedTensor& tensor) {
    return entry.name == tensor.name && entry.values.nbytes() == tensor.bytes().size();
  };
  if (!std::ranges::equal(entries, tensors, alike)) {
    return Invalid("the tensors do not have the names and sizes of the model's");
  }
  for (auto tensor = tensors.begin(); const Entry& entry : entries) {
    char* const bytes = const_cast<char*>((tensor++)->bytes().data());
    if (entry.values.numel() == 0) continue;
    entry.values.copy_(at::from_blob(bytes, entry.values.sizes(), entry.values.scalar_type()));
  }
  Revert();
  return absl::OkStatus();
}

}  // namespace muster
