#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "core/order/ledger.h"
#include "engine/api/engine.h"

namespace muster {

// Each is NaN if it is undefined.
struct Accuracy {
  double mape = 0;
  double mase = 0;
  double nd = 0;
  double mean_wql = 0;
};

// A held-out window's forecast, to be drawn.
struct ForecastPreview {
  uint64_t window = 0;            // Its id.
  std::vector<double> quantiles;  // For each of its first points: 0.1, 0.5 and 0.9.
};

struct ForecastScores {
  Accuracy model;
  Accuracy naive;
  Accuracy seasonal_naive;
  int64_t points = 0;
  int64_t mape_left_out = 0;  // Points that are zero.
  int64_t mase_left_out = 0;  // Series that never varied before.
  // The share of points between the quantiles 0.1 and 0.9, if the model gives a distribution.
  std::optional<double> coverage;
};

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
  std::optional<ForecastScores> forecast;
  std::vector<ForecastPreview> previews;
};

// Scores a model on a split. Each member takes a share of the samples, and the group adds up sums,
// never means, so the scores are those of one worker to rounding in double precision.
class Validator {
 public:
  virtual ~Validator() = default;

  virtual absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                                       const std::stop_token& stop) = 0;
};

}  // namespace muster
