#include "engine/models/user/user_loss.h"

#include <algorithm>
#include <numeric>

#include "ATen/ops/cross_entropy_loss.h"
#include "absl/strings/str_join.h"
#include "engine/torch/torch_step.h"

namespace muster {
namespace {

bool AreAllOne(std::span<const float> weights) {
  return std::ranges::all_of(weights, [](float weight) { return weight == 1; });
}

// `losses` has one for each row, or is their sum already if the weights are all 1.
LossSum Weighted(at::Tensor losses, std::span<const float> weights) {
  if (!AreAllOne(weights)) {
    const at::Tensor factors = Borrow(weights.data(), {std::ssize(weights)}).to(losses.device());
    losses = losses.masked_fill(factors.eq(0), 0).mul(factors);
  }
  return {losses.dim() > 0 ? losses.sum() : losses, std::reduce(weights.begin(), weights.end())};
}

// Each label counts, other than those that are ignored.
LossSum LossOfIndexes(const UserConfig& model, const OutputReading& reading,
                      const std::vector<Output>& outputs, const at::Tensor& target,
                      std::span<const float> weights) {
  const int64_t rows = std::ssize(weights);
  const at::Tensor counted = target.ne(model.ignore_index).reshape({rows, -1});
  const auto count = counted.sum(1).mul(Borrow(weights.data(), {rows})).sum().item<double>();
  if (count == 0) return {};
  at::Tensor logits = OutputByClass(reading, outputs);
  const int64_t classes = logits.size(1);
  // A GPU that meets such a label is unusable from then on.
  const at::Tensor bad =
      target.lt(0).logical_or(target.ge(classes)).logical_and(counted.view_as(target));
  if (bad.any().is_nonzero()) {
    Refuse("it returns ", classes, " classes, but the target has the label ",
           target.masked_select(bad)[0].item<int64_t>(),
           ". If that marks what is not to be learned, make it train.ignore_index.");
  }
  at::Tensor labels = target.to(logits.device(), at::kLong);
  // With the classes last in memory, rows of logits need no copy.
  if (reading.class_axis != 1) {
    logits = logits.movedim(1, -1).reshape({-1, classes});
    labels = labels.reshape({-1});
  }
  const at::Tensor losses = at::cross_entropy_loss(logits, labels, {}, at::Reduction::None,
                                                   model.ignore_index, model.smoothing);
  return {Weighted(losses.reshape({rows, -1}).sum(1), weights).sum, count};
}

bool IsByRow(const at::Tensor& loss, int64_t rows) {
  return loss.dim() > 0 && loss.size(0) == rows && loss.numel() == rows;
}

}  // namespace

LossSum BuiltInLoss(const UserConfig& model, const OutputReading& reading,
                    const std::vector<Output>& outputs, const at::Tensor& target,
                    std::span<const float> weights) {
  if (model.indexes()) return LossOfIndexes(model, reading, outputs, target, weights);
  const at::Tensor values = OutputByRow(model, reading, outputs, std::ssize(weights));
  if (model.loss == Loss::kCrossEntropy) {
    const int64_t reduction = AreAllOne(weights) ? at::Reduction::Sum : at::Reduction::None;
    return Weighted(
        at::cross_entropy_loss(values, target.to(values.device(), at::kLong), {}, reduction,
                               /*ignore_index=*/-1, model.smoothing),
        weights);
  }
  const at::Tensor losses =
      NumberLosses(model.loss, values, target.to(values.device()).view_as(values));
  return Weighted(values.size(1) == 1 ? losses.squeeze(1) : losses.mean(1), weights);
}

Combining CombiningOf(const Output& loss, int64_t rows) {
  if (IsByRow(loss.tensor, rows)) return Combining::kMean;
  if (!loss.reduction) return Combining::kNone;
  return loss.reduction->mean ? Combining::kMean : Combining::kSum;
}

LossSum OwnLoss(const Output& loss, Combining combining, std::span<const float> weights) {
  const int64_t rows = std::ssize(weights);
  if (!loss.tensor.is_floating_point()) Refuse("it returns no tensor of floats");
  const at::Tensor values = loss.tensor.to(at::kFloat);
  if (values.numel() != 1 && !IsByRow(values, rows)) {
    Refuse("its loss has the shape [", absl::StrJoin(values.sizes(), ", "),
           "], but must be one number, or one for each sample");
  }
  if (values.numel() == rows && !loss.reduction) return Weighted(values.reshape({rows}), weights);
  if (combining == Combining::kSum) return {values.reshape({}), static_cast<double>(rows)};
  const double count = combining == Combining::kMean && loss.reduction ? loss.reduction->Count()
                                                                       : static_cast<double>(rows);
  return count == 0 ? LossSum() : LossSum{values.reshape({}).mul(count), count};
}

}  // namespace muster
