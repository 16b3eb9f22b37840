#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "core/order/ledger.h"
#include "engine/api/engine.h"

// A model's evaluation metrics on a held-out split, and the Validator that computes them.
namespace muster {

// The error metrics of a forecast. A metric is NaN if it is undefined.
struct Accuracy {
  double mape = 0;
  double mase = 0;
  double nd = 0;
  double mean_wql = 0;
};

// A held-out window's forecast, to be plotted.
struct ForecastPreview {
  uint64_t window = 0;            // The window's id.
  std::vector<double> quantiles;  // The quantiles 0.1, 0.5 and 0.9 of each of its first points.
};

// A backtest's errors at a run of steps of the horizon, from `first` on.
struct AheadScores {
  int first = 0;
  double nd = 0;
  double mean_wql = 0;
  double coverage = 0;
};

// A backtest's errors on one series.
struct SeriesScores {
  size_t series = 0;  // Its index in the split.
  double share = 0;   // Of the whole backtest's quantile loss.
  double mean_wql = 0;
  double mase = 0;
};

// The result of a backtest: the model's errors beside those of two naive baselines.
struct ForecastScores {
  Accuracy model;
  Accuracy naive;
  Accuracy seasonal_naive;
  int64_t points = 0;
  int64_t mape_left_out = 0;  // The points that MAPE omits because they are zero.
  int64_t mase_left_out = 0;  // The series that MASE omits because they never varied before.
  // The share of points between the quantiles 0.1 and 0.9, if the model gives a distribution.
  std::optional<double> coverage;
  std::vector<AheadScores> by_horizon;
  std::vector<SeriesScores> worst_series;  // The largest share first.
};

// A model's metrics on one split. The loss is in scaled units, and the other metrics are in the
// data's. All but the confusion matrix count each sample by its weight.
struct Scores {
  Ledger ledger;  // The ledger of the samples that were scored.
  double loss = 0;
  std::optional<double> accuracy;
  std::optional<double> f1;  // The mean over the classes that occur or are predicted.
  std::optional<double> auc;
  // The confusion matrix: samples by true, then predicted class. It is empty for many classes.
  std::vector<int64_t> confusion;
  std::optional<double> mae;
  std::optional<double> rmse;
  std::optional<double> r2;  // NaN if the target is constant.
  std::optional<ForecastScores> forecast;
  std::vector<ForecastPreview> previews;
  std::optional<double> top5;
  std::optional<double> perplexity;
  std::optional<double> iou;              // The mean over the classes that occur or are predicted.
  std::map<std::string, double> metrics;  // A user's own.

  // The score that train.keep_best or search.metric calls `name`, if there is one.
  std::optional<double> Named(const std::string& name) const {
    if (const auto own = metrics.find(name); own != metrics.end()) return own->second;
    std::map<std::string_view, std::optional<double>> all = {
        {"loss", loss}, {"accuracy", accuracy},     {"f1", f1},   {"auc", auc},   {"top5", top5},
        {"iou", iou},   {"perplexity", perplexity}, {"mae", mae}, {"rmse", rmse}, {"r2", r2}};
    if (forecast) {
      const Accuracy& own = forecast->model;
      all.insert(
          {{"mape", own.mape}, {"mase", own.mase}, {"nd", own.nd}, {"mean_wql", own.mean_wql}});
    }
    const auto found = all.find(name);
    return found == all.end() ? std::nullopt : found->second;
  }
};

// Scores a model on a split. Each member takes a share of the samples, and the group adds up sums,
// never means, so the scores equal one worker's up to rounding in double precision. One thread at a
// time may call it.
class Validator {
 public:
  virtual ~Validator() = default;

  virtual absl::StatusOr<Scores> Score(Engine& engine, Samples& samples, Collective& group,
                                       const std::stop_token& stop) = 0;
};

}  // namespace muster
