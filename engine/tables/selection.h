#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/ensembles/greedy_selection.h"
#include "engine/tables/targets.h"

// Choosing an ensemble from its candidates' outputs on held-out rows.

namespace muster {

// Scores a set of outputs. Lower is better.
using OutputsCost = std::function<double(std::span<const float>)>;

// Returns each candidate's share, as ChooseGreedily does. The loss decides between equal costs, and
// so decides alone if there is no `cost`.
std::vector<double> ChooseShares(const HeldOutTargets& targets,
                                 std::span<const std::vector<float>> outputs,
                                 const OutputsCost& cost = {});

// Returns what a classifier's logits must be divided by for the lowest loss. If a few rows are all
// predicted rightly, it allows no more confidence than so few can show.
double ChooseTemperature(const HeldOutTargets& targets, const std::vector<float>& logits);

}  // namespace muster
