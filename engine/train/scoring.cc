#include "engine/train/scoring.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/data/softmax.h"

namespace muster {
namespace {

constexpr int kMostConfusionClasses = 100;

// Places in the sums, after the ledger's limbs. kLossWeight differs from kWeight for a user's loss.
enum Sum : uint8_t { kWeight = Ledger::kLimbs, kLoss, kLossWeight, kTop5, kRest };

// For classes, each then has two: the weight of its right predictions, and that of its samples plus
// that of its predictions. The confusion matrix comes last. Labels count as the classes 0 and 1.
size_t Hits(size_t label) { return kRest + 2 * label; }
size_t Mentions(size_t label) { return Hits(label) + 1; }

// For numbers, each column has four.
enum ColumnSum : uint8_t { kAbsoluteError, kSquaredError, kTarget, kSquaredTarget, kColumnSums };

}  // namespace

std::vector<Scorer::Column> Scorer::ColumnsOf(const Schema& schema) {
  if (schema.targets.empty()) return {{1, schema.target.scale}};
  std::vector<Column> columns;
  columns.reserve(schema.targets.size());
  for (const Feature& part : schema.targets) columns.push_back({part.width, part.scale});
  return columns;
}

absl::StatusOr<Scores> Scorer::Score(Engine& engine, Samples& samples, Collective& group,
                                     const std::stop_token& stop) {
  const Loss loss = options_.loss;
  const bool classes = loss == Loss::kCrossEntropy;
  const Range share = ShareOf(samples, group);
  sums_.assign(classes ? Hits(options_.outputs) + ConfusionMatrixSide() * ConfusionMatrixSide()
                       : kRest + kColumnSums * options_.columns.size(),
               0);
  if (classes) {
    probabilities_.resize(options_.outputs);
    auc_.Reset(options_.outputs, samples.size(), share);
  }
  if (extra_ != nullptr) extra_->Begin();
  MUSTER_ASSIGN_OR_RETURN(
      const Ledger ledger,
      inference_.Run(engine, samples, share, stop,
                     [this](const Batch& batch, std::span<const float> outputs) {
                       return AddBatch(batch, outputs);
                     }));
  ledger.ToLimbs(std::span(sums_).first<Ledger::kLimbs>());
  MUSTER_RETURN_IF_ERROR(group.Sum(sums_));
  if (classes) MUSTER_RETURN_IF_ERROR(group.Sum(auc_.sums()));

  Scores scores{.ledger = Ledger::FromLimbs(std::span(sums_).first<Ledger::kLimbs>()),
                .loss = sums_[kLoss] / sums_[kLossWeight]};
  if (classes) {
    SummarizeClasses(scores);
  } else if (loss == Loss::kBce) {
    scores.accuracy = (sums_[Hits(0)] + sums_[Hits(1)]) / (sums_[kWeight] * options_.outputs);
    scores.f1 = 2 * sums_[Hits(1)] / sums_[Mentions(1)];
  } else if (loss != Loss::kModel) {
    SummarizeNumbers(scores);
  }
  if (extra_ != nullptr) MUSTER_RETURN_IF_ERROR(extra_->Finish(group, scores));
  return scores;
}

absl::Status Scorer::AddBatch(const Batch& batch, std::span<const float> outputs) {
  const Loss loss = options_.loss;
  const int width = options_.outputs;
  const std::optional<Extra::LossSums> own = extra_ != nullptr ? extra_->TakeLoss() : std::nullopt;
  const double loss_before = sums_[kLoss];
  const double weight_before = sums_[kLossWeight];
  const float* targets = nullptr;
  if (loss != Loss::kModel) {
    MUSTER_ASSIGN_OR_RETURN(
        targets, batch.Find<float>(kTargetArray, loss == Loss::kCrossEntropy ? 1 : width));
  }
  for (int64_t row = 0; targets != nullptr && row < batch.rows(); ++row) {
    const double weight = batch.weights[row];
    if (weight == 0) continue;
    const std::span<const float> values = outputs.subspan(row * width, width);
    double row_loss = 0;
    if (loss == Loss::kCrossEntropy) {
      row_loss = AddClass(values, static_cast<int>(targets[row]), weight);
    } else if (loss == Loss::kBce) {
      row_loss = AddLabels(values, targets + row * width, weight);
    } else {
      row_loss = AddNumbers(values.data(), targets + row * width, weight);
    }
    sums_[kWeight] += weight;
    if (own) continue;
    sums_[kLoss] += weight * row_loss;
    sums_[kLossWeight] += weight;
  }
  if (own) {
    sums_[kLoss] += own->loss;
    sums_[kLossWeight] += own->weight;
  }
  inference_.NoteLoss((sums_[kLoss] - loss_before) / (sums_[kLossWeight] - weight_before));
  return absl::OkStatus();
}

size_t Scorer::ConfusionMatrixSide() const {
  return options_.outputs <= kMostConfusionClasses ? options_.outputs : 0;
}

double Scorer::AddClass(std::span<const float> logits, int label, double weight) {
  double loss = Softmax(logits, probabilities_) - logits[label];
  if (options_.smoothing > 0) {
    const double mean = std::reduce(logits.begin(), logits.end(), 0.0) / options_.outputs;
    loss += options_.smoothing * (logits[label] - mean);
  }
  auc_.Add(probabilities_, label, weight);
  const int predicted = LikeliestClass(logits);
  if (predicted == label) sums_[Hits(label)] += weight;
  sums_[Mentions(label)] += weight;
  sums_[Mentions(predicted)] += weight;
  // Of equal logits the first wins, as it does for the prediction.
  int ahead = 0;
  for (int other = 0; other < options_.outputs; ++other)
    ahead +=
        logits[other] > logits[label] || (logits[other] == logits[label] && other < label) ? 1 : 0;
  if (ahead < 5) sums_[kTop5] += weight;
  if (ConfusionMatrixSide() > 0)
    ++sums_[Hits(options_.outputs) + label * ConfusionMatrixSide() + predicted];
  return loss;
}

double Scorer::AddLabels(std::span<const float> logits, const float* targets, double weight) {
  double loss = 0;
  for (const double logit : logits) {
    const double target = *targets++;
    loss += std::max(logit, 0.0) - logit * target + std::log1p(std::exp(-std::abs(logit)));
    const size_t label = target > 0.5 ? 1 : 0;
    const size_t predicted = logit > 0 ? 1 : 0;
    if (predicted == label) sums_[Hits(label)] += weight;
    sums_[Mentions(label)] += weight;
    sums_[Mentions(predicted)] += weight;
  }
  return loss / options_.outputs;
}

double Scorer::AddNumbers(const float* outputs, const float* targets, double weight) {
  double total = 0;
  for (double* sums = &sums_[kRest]; const Column& column : options_.columns) {
    for (int i = 0; i < column.width; ++i) {
      const double target = *targets++;
      const double error = std::abs(*outputs++ - target);
      double loss = options_.loss == Loss::kMse ? error * error : error;
      if (options_.loss == Loss::kHuber) loss = error < 1 ? error * error / 2 : error - 0.5;
      total += loss;
      sums[kAbsoluteError] += weight * error;
      sums[kSquaredError] += weight * error * error;
      sums[kTarget] += weight * target;
      sums[kSquaredTarget] += weight * target * target;
    }
    sums += kColumnSums;
  }
  return total / options_.outputs;
}

void Scorer::SummarizeClasses(Scores& scores) const {
  double hits = 0;
  double f1 = 0;
  int classes = 0;
  for (int label = 0; label < options_.outputs; ++label) {
    if (sums_[Mentions(label)] == 0) continue;
    hits += sums_[Hits(label)];
    f1 += 2 * sums_[Hits(label)] / sums_[Mentions(label)];
    ++classes;
  }
  scores.accuracy = hits / sums_[kWeight];
  scores.f1 = f1 / classes;
  scores.auc = auc_.Value();
  if (options_.outputs > 5) scores.top5 = sums_[kTop5] / sums_[kWeight];
  for (const double count : std::span(sums_).subspan(Hits(options_.outputs)))
    scores.confusion.push_back(static_cast<int64_t>(count));
}

// Each score is the mean of the columns' scores.
void Scorer::SummarizeNumbers(Scores& scores) const {
  double mae = 0;
  double rmse = 0;
  double r2 = 0;
  for (const double* sums = &sums_[kRest]; const Column& column : options_.columns) {
    const double weight = sums_[kWeight] * column.width;
    mae += column.scale * sums[kAbsoluteError] / weight;
    rmse += column.scale * std::sqrt(sums[kSquaredError] / weight);
    const double spread = sums[kSquaredTarget] - sums[kTarget] * sums[kTarget] / weight;
    const bool constant = spread <= 1e-13 * sums[kSquaredTarget];
    r2 += constant ? std::numeric_limits<double>::quiet_NaN() : 1 - sums[kSquaredError] / spread;
    sums += kColumnSums;
  }
  const auto columns = static_cast<double>(options_.columns.size());
  scores.mae = mae / columns;
  scores.rmse = rmse / columns;
  scores.r2 = r2 / columns;
}

}  // namespace muster
