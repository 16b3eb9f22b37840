#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

// Greedy ensemble selection, for candidates whose outputs are averaged.
namespace muster {

// Returns the sum of the candidates' outputs, each times its weight.
std::vector<float> WeightedSum(std::span<const std::vector<float>> outputs,
                               std::span<const double> weights);

// Scores a set of outputs. Lower is better, and the second number decides between equal firsts.
using BlendCost = std::function<std::pair<double, double>(std::span<const float>)>;

// Returns each candidate's share. Again and again it adds, with replacement, the one that gives the
// lowest cost, and it keeps the best round (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).
std::vector<double> ChooseGreedily(std::span<const std::vector<float>> outputs,
                                   const BlendCost& cost);

}  // namespace muster
