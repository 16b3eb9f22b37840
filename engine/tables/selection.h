#pragma once

#include <span>
#include <vector>

#include "engine/tables/targets.h"

// Choosing an ensemble from its candidates' outputs on held-out rows.

namespace muster {

// Returns the sum of the candidates' outputs, each times its weight.
std::vector<float> WeightedSum(std::span<const std::vector<float>> outputs,
                               std::span<const double> weights);

// Returns each candidate's share. Again and again it adds, with replacement, the one that gives the
// lowest loss (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).
std::vector<double> ChooseShares(const HeldOutTargets& targets,
                                 std::span<const std::vector<float>> outputs);

// Returns what a classifier's logits must be divided by for the lowest loss. Few rows, or rows that
// are all predicted rightly, say little, so it then stays near 1.
double ChooseTemperature(const HeldOutTargets& targets, const std::vector<float>& logits);

}  // namespace muster
