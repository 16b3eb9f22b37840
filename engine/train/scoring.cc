#include "engine/train/scoring.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/data/softmax.h"

namespace muster {
namespace {

constexpr int kMostConfusionClasses = 100;

// Places in the sums, after the ledger's limbs. Each class then has two: the weight of its right
// predictions, and that of its samples plus that of its predictions. The confusion matrix
// comes last.
enum Sum : uint8_t {
  kWeight = Ledger::kLimbs,
  kLoss,
  kAbsoluteError,
  kSquaredError,
  kTarget,
  kSquaredTarget,
  kClasses
};

size_t Hits(size_t label) { return kClasses + 2 * label; }
size_t Mentions(size_t label) { return Hits(label) + 1; }

}  // namespace

absl::StatusOr<Scores> Scorer::Score(Engine& engine, Samples& samples, Collective& group,
                                     const std::stop_token& stop) {
  const bool classes = loss_ == Loss::kCrossEntropy;
  const Range share = ShareOf(samples, group);
  sums_.assign(Hits(outputs_per_row_) + ConfusionMatrixSide() * ConfusionMatrixSide(), 0);
  probabilities_.resize(outputs_per_row_);
  if (classes) auc_.Reset(outputs_per_row_, samples.size(), share);
  const auto add = [&](const Batch& batch, std::span<const float> outputs) -> absl::Status {
    MUSTER_ASSIGN_OR_RETURN(const float* targets, batch.Find<float>(kTargetArray, 1));
    const double loss_before = sums_[kLoss];
    const double weight_before = sums_[kWeight];
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const double weight = batch.weights[row];
      if (weight == 0) continue;
      sums_[kWeight] += weight;
      if (classes) {
        AddClass(outputs.subspan(row * outputs_per_row_, outputs_per_row_),
                 static_cast<int>(targets[row]), weight);
      } else if (loss_ == Loss::kModel) {
        sums_[kLoss] += weight * outputs[row];
      } else {
        AddNumber(outputs[row], targets[row], weight);
      }
    }
    inference_.NoteLoss((sums_[kLoss] - loss_before) / (sums_[kWeight] - weight_before));
    return absl::OkStatus();
  };
  MUSTER_ASSIGN_OR_RETURN(const Ledger ledger, inference_.Run(engine, samples, share, stop, add));
  ledger.ToLimbs(std::span(sums_).first<Ledger::kLimbs>());
  MUSTER_RETURN_IF_ERROR(group.Sum(sums_));
  if (classes) MUSTER_RETURN_IF_ERROR(group.Sum(auc_.sums()));
  return Summarize();
}

size_t Scorer::ConfusionMatrixSide() const {
  return loss_ == Loss::kCrossEntropy && outputs_per_row_ <= kMostConfusionClasses
             ? outputs_per_row_
             : 0;
}

void Scorer::AddClass(std::span<const float> logits, int label, double weight) {
  sums_[kLoss] += weight * (Softmax(logits, probabilities_) - logits[label]);
  auc_.Add(probabilities_, label, weight);
  const int predicted = LikeliestClass(logits);
  if (predicted == label) sums_[Hits(label)] += weight;
  sums_[Mentions(label)] += weight;
  sums_[Mentions(predicted)] += weight;
  if (ConfusionMatrixSide() > 0)
    ++sums_[Hits(outputs_per_row_) + label * ConfusionMatrixSide() + predicted];
}

void Scorer::AddNumber(double output, double target, double weight) {
  const double error = std::abs(output - target);
  double loss = loss_ == Loss::kMse ? error * error : error;
  if (loss_ == Loss::kHuber) loss = error < 1 ? error * error / 2 : error - 0.5;
  sums_[kLoss] += weight * loss;
  sums_[kAbsoluteError] += weight * error;
  sums_[kSquaredError] += weight * error * error;
  sums_[kTarget] += weight * target;
  sums_[kSquaredTarget] += weight * target * target;
}

Scores Scorer::Summarize() const {
  const double weight = sums_[kWeight];
  Scores scores{.ledger = Ledger::FromLimbs(std::span(sums_).first<Ledger::kLimbs>()),
                .loss = sums_[kLoss] / weight};
  if (loss_ == Loss::kModel) return scores;
  if (loss_ == Loss::kCrossEntropy) {
    double hits = 0;
    double f1 = 0;
    int classes = 0;
    for (int label = 0; label < outputs_per_row_; ++label) {
      if (sums_[Mentions(label)] == 0) continue;
      hits += sums_[Hits(label)];
      f1 += 2 * sums_[Hits(label)] / sums_[Mentions(label)];
      ++classes;
    }
    scores.accuracy = hits / weight;
    scores.f1 = f1 / classes;
    scores.auc = auc_.Value();
    for (const double count : std::span(sums_).subspan(Hits(outputs_per_row_)))
      scores.confusion.push_back(static_cast<int64_t>(count));
    return scores;
  }
  scores.mae = target_scale_ * sums_[kAbsoluteError] / weight;
  scores.rmse = target_scale_ * std::sqrt(sums_[kSquaredError] / weight);
  const double spread = sums_[kSquaredTarget] - sums_[kTarget] * sums_[kTarget] / weight;
  const bool constant = spread <= 1e-13 * sums_[kSquaredTarget];
  scores.r2 =
      constant ? std::numeric_limits<double>::quiet_NaN() : 1 - sums_[kSquaredError] / spread;
  return scores;
}

}  // namespace muster
