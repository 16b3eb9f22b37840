#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/order/step_plan.h"

namespace muster {

// The area under the ROC curve (AUC): of the second class if there are two, and otherwise the mean
// over the classes, each against the rest. Each member adds its samples, and the group then
// all-reduces sums().
//
// A small split is ranked exactly. A large one goes into histograms of the log-odds, within a bin
// of which samples count as ties.
class AreaUnderCurve {
 public:
  static constexpr int64_t kMostExactScores = int64_t{1} << 21;

  // Starts afresh for a split of `samples`, of which this member will add `share`, in order.
  void Reset(int classes, int64_t samples, Range share);
  void Add(std::span<const double> probabilities, int label, double weight);

  std::span<double> sums() { return sums_; }
  // Returns the AUC, or NaN unless some class has samples both in it and outside it.
  double Value() const;

 private:
  // The weight of the samples that have one score.
  struct Level {
    double score;
    double positive;
    double negative;
  };

  std::vector<Level> LevelsOf(int curve) const;

  int first_class_ = 0;
  int curves_ = 0;
  int64_t bins_ = 0;  // The bins of each curve, or 0 if the ranking is exact.
  Range left_;        // The samples of this member's share that are still to be added.
  // For an exact ranking, each sample's label, weight and scores. Otherwise each bin's positive and
  // negative weight.
  std::vector<double> sums_;
};

}  // namespace muster
