#include "worker/engine/scoring.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/step_plan.h"

namespace muster {
namespace {

constexpr int64_t kBatchRows = 1024;

// Places in the sums, after the ledger's limbs. Each class then has two: the weight of its right
// predictions, and that of its samples plus that of its predictions.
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
  sums_.assign(Hits(outputs_per_row_), 0);
  Ledger ledger;
  const Range share = Range{0, samples.size()}.Part(group.rank(), group.size());
  for (int64_t begin = share.begin; begin < share.end; begin += kBatchRows) {
    if (stop.stop_requested()) return absl::CancelledError("stopped");
    indexes_.resize(std::min(kBatchRows, share.end - begin));
    std::iota(indexes_.begin(), indexes_.end(), begin);
    MUSTER_RETURN_IF_ERROR(samples.Gather(indexes_, batch_));
    MUSTER_RETURN_IF_ERROR(engine.Predict(batch_, outputs_));
    MUSTER_ASSIGN_OR_RETURN(const float* targets, batch_.Find<float>(kTargetArray, 1));
    ledger.Add(batch_.ids);
    for (int64_t row = 0; row < batch_.rows(); ++row) {
      const double weight = batch_.weights[row];
      if (weight == 0) continue;
      sums_[kWeight] += weight;
      if (loss_ == Loss::kCrossEntropy) {
        AddClass(std::span(outputs_).subspan(row * outputs_per_row_, outputs_per_row_),
                 static_cast<int>(targets[row]), weight);
      } else {
        AddNumber(outputs_[row], targets[row], weight);
      }
    }
  }
  ledger.ToLimbs(std::span(sums_).first<Ledger::kLimbs>());
  MUSTER_RETURN_IF_ERROR(group.Sum(sums_));
  return Summarize();
}

void Scorer::AddClass(std::span<const float> logits, int label, double weight) {
  const auto most = std::ranges::max_element(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - *most);
  sums_[kLoss] += weight * (std::log(total) + *most - logits[label]);
  const auto predicted = most - logits.begin();
  if (predicted == label) sums_[Hits(label)] += weight;
  sums_[Mentions(label)] += weight;
  sums_[Mentions(predicted)] += weight;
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
