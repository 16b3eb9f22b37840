#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/data/schema.h"
#include "core/series/timeline.h"

namespace muster {

// The shape of a window, a forecaster's sample. A window is a run of steps, each of which predicts
// one point from the points before it. Its *origin* is the first point of its forecast, and the
// steps before that one are its *lead*.
struct WindowShape {
  int lead = 0;
  int steps = 1;

  int ahead() const { return steps - lead; }
};

// How a forecaster's samples are cut from series, and what each step is given.
struct WindowSpec {
  // The seasonal naive forecast looks back this many seasons for a point that is not a gap.
  static constexpr int kSeasonsSearched = 4;

  int context = 1;  // model.context_length.
  int horizon = 1;  // model.prediction_length.
  int training_steps = 1;
  // How many points before the origin give a window its scale. If 0, the target's own scaler is
  // used.
  int scale_length = 0;
  bool adapts = false;  // A window's center follows a new level, and few values give no tiny scale.
  int season = 1;
  int long_season = 0;             // The points of a cycle of several seasons, if there is one.
  std::vector<int> lags = {1};     // Ascending.
  std::vector<int> seasonal_lags;  // Ascending.
  // Training windows may have any history, and reach past their series' end, as suits `direct`.
  bool partial = false;
  bool smoothed = false;     // The model makes a smoothed forecast of each window.
  int members_lookback = 0;  // The longest Lookback of an ensemble's members.
  // The shares of the training windows that run backwards, that are upside down, and that are given
  // a spike or a change of level.
  double reverse = 0;
  double mirror = 0;
  double shocks = 0;
  std::vector<double> cycles;  // As Frequency::Cycles gives them.
  bool counts = false;         // The targets are counts, which are often zero.
  double count_unit = 1;       // One count, in the data's units.
  bool whole = false;          // Quantiles that are interpolated are rounded to whole counts.
  double least_scale = 0;      // The least scale that a window may have.
  int spikes = 0;              // How many of a window's values may be clipped before they scale it.

  Schema schema;  // Its features are the past covariates, the future ones, and the static ones.
  int past_covariates = 0;
  int future_covariates = 0;
  double spread = 1;         // The spread of a typical series.
  bool nonnegative = false;  // No training value was below zero.

  bool dated = false;  // Times are seconds since the Unix epoch, not plain numbers.
  Frequency spacing;

  int ScalingPoints() const { return scale_length > 0 ? scale_length : context; }
  // The history that a smoothed forecast is made from.
  int SmoothedPoints() const { return std::max({40, 6 * season, 4 * long_season, 4 * horizon}); }
  int LongestLag() const {
    return std::max(lags.back(), seasonal_lags.empty() ? 0 : seasonal_lags.back());
  }
  int covariates() const { return past_covariates + future_covariates; }
  int statics() const { return static_cast<int>(schema.features.size()) - covariates(); }

  WindowShape ForecastShape() const { return {context - 1, context - 1 + horizon}; }
  WindowShape TrainingShape() const {
    return {std::max(0, training_steps - horizon), training_steps};
  }

  // The number of a step's inputs, less embeddings: the lags, whether the latest point is a gap,
  // the window's level and spread if it has its own scale, a sine and a cosine for each cycle, and
  // the features.
  int Inputs() const;
  // How many points before an origin a forecast or a baseline may read. Only the last value before
  // a longer gap may lie further back.
  int Lookback() const;
};

// One series of a dataset of points.
struct SeriesEntry {
  std::string name;
  Range rows;
  Timeline timeline;
  int64_t first = 0;           // The position of its first row on the timeline.
  std::vector<float> statics;  // Its static covariates, encoded.
  // The seasonal naive forecast's mean absolute error before the first origin.
  double seasonal_error = 0;

  double TimeAt(int64_t row) const { return timeline.TimeOf(first + row - rows.begin); }
};

}  // namespace muster
