#pragma once

#include <algorithm>
#include <cmath>
#include <span>

// Argmax and softmax over a row's logits. Scoring and prediction share them, so that scores can be
// checked against predictions.
namespace muster {

// Scores and predictions share these, so that the one can be checked against the other.

inline int LikeliestClass(std::span<const float> logits) {
  return static_cast<int>(std::ranges::max_element(logits) - logits.begin());
}

// Fills `probabilities`, and returns the log-sum-exp of the logits.
inline double Softmax(std::span<const float> logits, std::span<double> probabilities) {
  const double most = std::ranges::max(logits);
  double total = 0;
  for (size_t c = 0; c < logits.size(); ++c) total += probabilities[c] = std::exp(logits[c] - most);
  for (double& probability : probabilities) probability /= total;
  return most + std::log(total);
}

}  // namespace muster
