#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/ledger.h"
#include "worker/engine/auc.h"
#include "worker/engine/inference.h"

namespace muster {

// The loss is in scaled units, and the metrics in the data's. All but the confusion matrix
// count each sample by its weight.
struct Scores {
  Ledger ledger;  // Of the samples scored.
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> f1;  // The mean over the classes that occur or are predicted.
  std::optional<double> auc;
  std::vector<int64_t> confusion;  // Samples by true, then predicted class. Empty for many classes.
  std::optional<double> mae;
  std::optional<double> rmse;
  std::optional<double> r2;  // NaN if the target is constant.
};

// Scores a model on a split. Each member takes a share of the samples, and the group adds up sums,
// never means, so the scores are those of one worker to rounding in double precision.
class Scorer {
 public:
  // `target_scale` turns a scaled error into the data's units.
  Scorer(const ModelConfig& model, double target_scale)
      : loss_(model.loss), outputs_per_row_(model.outputs), target_scale_(target_scale) {}

  absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                               const std::stop_token& stop);

 private:
  void AddClass(std::span<const float> logits, int label, double weight);
  void AddNumber(double output, double target, double weight);
  Scores Summarize() const;
  // The side of the confusion matrix.
  size_t Confused() const;

  Loss loss_;
  int outputs_per_row_;
  double target_scale_;
  std::vector<double> sums_;
  std::vector<double> probabilities_;
  AreaUnderCurve auc_;
  Inference inference_;
};

}  // namespace muster
