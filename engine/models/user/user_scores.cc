#include "engine/models/user/user_scores.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ATen/ops/cat.h"
#include "ATen/ops/constant_pad_nd.h"
#include "ATen/ops/zeros.h"
#include "c10/core/GradMode.h"
#include "core/base/wording.h"
#include "engine/api/torch_guard.h"
#include "engine/models/user/output_rules.h"
#include "torch/csrc/jit/serialization/pickle.h"

namespace muster {
namespace {

constexpr int64_t kMostMetricBytes = int64_t{1} << 30;

void CheckMetricBytes(int64_t bytes) {
  if (bytes <= kMostMetricBytes) return;
  Refuse(
      "metrics take the outputs of a whole split at once, and these are over 1 GiB. Score fewer "
      "rows, or use Muster's own scores, which have no such limit.");
}

// Joins batches, which may differ in length.
at::Tensor Joined(std::vector<at::Tensor> batches, double pad) {
  std::vector<int64_t> most = batches.front().sizes().vec();
  for (const at::Tensor& batch : batches) {
    for (size_t axis = 1; axis < most.size(); ++axis)
      most[axis] = std::max(most[axis], batch.size(static_cast<int64_t>(axis)));
  }
  for (at::Tensor& batch : batches) {
    std::vector<int64_t> pads;
    for (int64_t axis = batch.dim() - 1; axis > 0; --axis)
      pads.insert(pads.end(), {0, most[axis] - batch.size(axis)});
    if (std::ranges::count(pads, 0) < std::ssize(pads))
      batch = at::constant_pad_nd(batch, pads, pad);
  }
  return at::cat(batches);
}

// Returns every member's tensors, in the order of their ranks.
absl::StatusOr<std::vector<at::Tensor>> GatherTensors(Collective& group,
                                                      std::vector<at::Tensor> own) {
  if (group.size() == 1) return own;
  std::vector<at::Tensor> all;
  for (int root = 0; root < group.size(); ++root) {
    std::string bytes;
    if (root == group.rank()) {
      const std::vector<char> pickled = torch::jit::pickle_save(std::exchange(own, {}));
      bytes.assign(pickled.begin(), pickled.end());
    }
    MUSTER_RETURN_IF_ERROR(group.Broadcast(bytes, root));
    const c10::IValue theirs = torch::jit::pickle_load({bytes.begin(), bytes.end()});
    for (const c10::IValue& tensor : theirs.toListRef()) all.push_back(tensor.toTensor());
  }
  return all;
}

}  // namespace

UserScores::UserScores(const UserConfig& model)
    : masks_(model.target_shape.size() > 1),
      sequences_(!masks_ && (model.indexes() || !model.has_target())) {
  for (const FunctionFile& metric : model.metrics) {
    metrics_.emplace_back(metric, at::kCPU);
    for (const std::string& name : metric.outputs) {
      if (std::ranges::count(kept_names_, name) == 0) kept_names_.push_back(name);
    }
  }
}

void UserScores::Begin() {
  active_ = true;
  loss_.reset();
  totals_ = {};
  by_class_.reset();
  kept_.clear();
  kept_bytes_ = 0;
}

void UserScores::AddLoss(double sum, double count) {
  const LossSums before = loss_.value_or(LossSums());
  loss_ = {before.loss + sum, before.weight + count};
}

std::optional<Scorer::Extra::LossSums> UserScores::TakeLoss() {
  return std::exchange(loss_, std::nullopt);
}

void UserScores::AddLabels(const at::Tensor& logits, const at::Tensor& labels, int64_t ignore_index,
                           const at::Tensor& weights) {
  const int64_t classes = logits.size(1);
  const at::Tensor values = logits.to(at::kFloat);
  const at::Tensor given = labels.to(values.device(), at::kLong);
  const at::Tensor counted =
      given.ne(ignore_index).logical_and(given.ge(0)).logical_and(given.lt(classes));
  const at::Tensor right = given.masked_fill(counted.logical_not(), 0);
  const at::Tensor of_right = values.gather(1, right.unsqueeze(1));
  const auto on_host = [&](const at::Tensor& tensor) {
    return tensor.masked_select(counted).cpu();
  };
  const at::Tensor label = on_host(right);
  const at::Tensor predicted = on_host(values.argmax(1));
  const at::Tensor losses = on_host(values.logsumexp(1).sub(of_right.squeeze(1)));
  const at::Tensor ahead = on_host(values.gt(of_right).sum(1, /*keepdim=*/false, at::kInt));
  const at::Tensor factors = weights.defined()
                                 ? on_host(weights.to(values.device())
                                               .repeat_interleave(given.numel() / weights.numel())
                                               .view(given.sizes()))
                                       .to(at::kDouble)
                                 : at::zeros(label.sizes(), at::kDouble).add(1);
  totals_[0] += factors.sum().item<double>();
  totals_[1] += factors.mul(losses).sum().item<double>();
  totals_[2] += factors.mul(ahead.lt(5)).sum().item<double>();
  if (!by_class_.defined()) by_class_ = at::zeros({2, classes}, at::kDouble);
  by_class_[0].index_add_(0, label, factors.mul(predicted.eq(label)));
  by_class_[1].index_add_(0, label, factors).index_add_(0, predicted, factors);
}

void UserScores::AddForMetrics(const std::vector<Output>& outputs, const at::Tensor& target,
                               double pad) {
  if (metrics_.empty()) return;
  pad_ = pad;
  std::vector<at::Tensor> tensors;
  tensors.reserve(kept_names_.size() + 1);
  for (const std::string& name : kept_names_) tensors.push_back(OutputNamed(outputs, name).tensor);
  tensors.push_back(target);
  for (const at::Tensor& tensor : tensors) {
    if (tensor.dim() == 0 || tensor.size(0) != target.size(0))
      Refuse("a metric takes an output that lacks a row for each sample");
    kept_.push_back(tensor.detach().to(at::TensorOptions(at::kCPU), /*non_blocking=*/false,
                                       /*copy=*/true, at::MemoryFormat::Contiguous));
    CheckMetricBytes(kept_bytes_ += static_cast<int64_t>(tensor.nbytes()));
  }
}

absl::Status UserScores::Finish(Collective& group, Scores& scores) {
  active_ = false;
  return GuardTorch([&]() -> absl::Status {
    const c10::NoGradGuard no_grad;
    // A mask of 0 and 1 has the scores of labels, whose F1 is its Dice score.
    if (masks_ && scores.f1) scores.iou = *scores.f1 / (2 - *scores.f1);
    MUSTER_RETURN_IF_ERROR(SummarizeLabels(group, scores));
    return metrics_.empty() ? absl::OkStatus() : ComputeMetrics(group, scores);
  });
}

absl::Status UserScores::SummarizeLabels(Collective& group, Scores& scores) {
  // A member that had no rows does not know the number of classes.
  std::array<int64_t, 2> known = {by_class_.defined() ? by_class_.size(1) : 0,
                                  by_class_.defined() ? 1 : 0};
  MUSTER_RETURN_IF_ERROR(group.Sum(known));
  if (known[1] == 0) return absl::OkStatus();
  const int64_t classes = known[0] / known[1];
  if (!by_class_.defined()) by_class_ = at::zeros({2, classes}, at::kDouble);
  MUSTER_RETURN_IF_ERROR(group.Sum(totals_));
  MUSTER_RETURN_IF_ERROR(group.Sum(std::span(by_class_.data_ptr<double>(), by_class_.numel())));
  const auto [count, loss, top5] = totals_;
  const at::Tensor hits = by_class_[0].masked_select(by_class_[1].gt(0));
  const at::Tensor mentions = by_class_[1].masked_select(by_class_[1].gt(0));
  scores.accuracy = hits.sum().item<double>() / count;
  scores.f1 = 2 * hits.div(mentions).mean().item<double>();
  if (classes > 5) scores.top5 = top5 / count;
  if (masks_) {
    scores.iou = hits.div(mentions.sub(hits)).mean().item<double>();
  } else if (sequences_) {
    scores.perplexity = std::exp(loss / count);
  }
  return absl::OkStatus();
}

absl::Status UserScores::ComputeMetrics(Collective& group, Scores& scores) {
  MUSTER_RETURN_IF_ERROR(group.Sum(std::span(&kept_bytes_, 1)));
  CheckMetricBytes(kept_bytes_);
  MUSTER_ASSIGN_OR_RETURN(std::vector<at::Tensor> all,
                          GatherTensors(group, std::exchange(kept_, {})));
  if (all.empty()) return absl::OkStatus();
  const auto join = [&](size_t place, double pad) {
    std::vector<at::Tensor> batches;
    for (; place < all.size(); place += kept_names_.size() + 1)
      batches.push_back(std::move(all[place]));
    return Joined(std::move(batches), pad);
  };
  std::vector<Output> outputs;
  outputs.reserve(kept_names_.size());
  for (const std::string& name : kept_names_) outputs.push_back({name, join(outputs.size(), 0)});
  const at::Tensor target = join(outputs.size(), pad_);
  // All members compute, so that all meet the same errors. All must also take the same bits.
  std::vector<double> values;
  for (UserFunction& metric : metrics_) {
    std::vector<Output> copies = outputs;  // A metric may change its input.
    for (Output& copy : copies)
      copy.tensor = metrics_.size() > 1 ? copy.tensor.clone() : copy.tensor;
    const auto value = metric.Call(copies, target).tensor.item<double>();
    values.push_back(group.rank() == 0 ? value : 0);
  }
  MUSTER_RETURN_IF_ERROR(group.Sum(values));
  for (size_t i = 0; i < values.size(); ++i) scores.metrics[metrics_[i].name()] = values[i];
  return absl::OkStatus();
}

}  // namespace muster
