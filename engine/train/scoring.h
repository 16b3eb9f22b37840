#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/order/ledger.h"
#include "engine/api/scores.h"
#include "engine/train/auc.h"
#include "engine/train/inference.h"

namespace muster {

// The Validator for the rows of a table, which computes classification and regression metrics.
class Scorer : public Validator {
 public:
  // `outputs` is the number for one row. `target_scale` turns a scaled error into the data's units.
  Scorer(Loss loss, int outputs, double target_scale, Inference inference = Inference())
      : loss_(loss),
        outputs_per_row_(outputs),
        target_scale_(target_scale),
        inference_(std::move(inference)) {}

  absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                               const std::stop_token& stop) override;

 private:
  void AddClass(std::span<const float> logits, int label, double weight);
  void AddNumber(double output, double target, double weight);
  Scores Summarize() const;
  // Returns the number of classes in the confusion matrix, or 0 if none is kept.
  size_t ConfusionMatrixSide() const;

  Loss loss_;
  int outputs_per_row_;
  double target_scale_;
  std::vector<double> sums_;
  std::vector<double> probabilities_;
  AreaUnderCurve auc_;
  Inference inference_;
};

}  // namespace muster
