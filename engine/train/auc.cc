#include "engine/train/auc.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace muster {
namespace {

// Returns a probability's bin. Bins are finest around even odds, and still tell the surest
// predictions apart.
int64_t BinOf(double probability, int64_t bins) {
  const double odds = std::clamp(std::log(probability / (1 - probability)), -1e3, 1e3);
  return static_cast<int64_t>((1 + odds / (4 + std::abs(odds))) / 2 * static_cast<double>(bins));
}

}  // namespace

void AreaUnderCurve::Reset(int classes, int64_t samples, Range share) {
  first_class_ = classes == 2 ? 1 : 0;
  curves_ = classes - first_class_;
  left_ = share;
  const bool exact = samples * curves_ <= kMostExactScores;
  bins_ = exact ? 0 : std::min<int64_t>(1 << 16, kMostExactScores / curves_);
  sums_.assign(exact ? samples * (2 + curves_) : 2 * bins_ * curves_, 0);
}

void AreaUnderCurve::Add(std::span<const double> probabilities, int label, double weight) {
  const auto scores = probabilities.subspan(first_class_);
  // A NaN shows in the loss, and a sample too many shows in the ledger, so neither is an error
  // here.
  if (std::isnan(scores.front()) || left_.size() == 0) return;
  const int64_t sample = left_.begin++;
  if (bins_ == 0) {
    double* row = &sums_[sample * (2 + curves_)];
    row[0] = label - first_class_;
    row[1] = weight;
    std::ranges::copy(scores, row + 2);
    return;
  }
  for (int curve = 0; curve < curves_; ++curve) {
    const int64_t bin = curve * bins_ + BinOf(scores[curve], bins_);
    sums_[2 * bin + (label - first_class_ == curve ? 0 : 1)] += weight;
  }
}

// Returns the curve's levels in ascending order of score.
std::vector<AreaUnderCurve::Level> AreaUnderCurve::LevelsOf(int curve) const {
  std::vector<Level> levels;
  for (int64_t bin = curve * bins_; bin < (curve + 1) * bins_; ++bin) {
    levels.push_back({static_cast<double>(bin), sums_[2 * bin], sums_[2 * bin + 1]});
  }
  if (bins_ > 0) return levels;
  for (size_t at = 0; at < sums_.size(); at += 2 + curves_) {
    const double positive = sums_[at] == curve ? sums_[at + 1] : 0;
    levels.push_back({sums_[at + 2 + curve], positive, sums_[at + 1] - positive});
  }
  std::ranges::sort(levels, {}, &Level::score);
  return levels;
}

double AreaUnderCurve::Value() const {
  double total = 0;
  int defined = 0;
  for (int curve = 0; curve < curves_; ++curve) {
    const std::vector<Level> levels = LevelsOf(curve);
    double positives = 0;
    double negatives = 0;
    double ordered_pairs = 0;  // A tie counts half.
    for (auto next = levels.begin(); next != levels.end();) {
      Level tie = *next++;
      for (; next != levels.end() && next->score == tie.score; ++next) {
        tie.positive += next->positive;
        tie.negative += next->negative;
      }
      ordered_pairs += tie.positive * (negatives + tie.negative / 2);
      positives += tie.positive;
      negatives += tie.negative;
    }
    if (positives == 0 || negatives == 0) continue;
    total += ordered_pairs / (positives * negatives);
    ++defined;
  }
  return defined > 0 ? total / defined : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace muster
