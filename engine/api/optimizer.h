#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/status.h"

// An optimizer's settings, its parameter groups, and the arguments of its steps.
namespace muster {

enum class Optimizer : uint8_t { kSgd, kAdam, kAdamW };

// Settings for the parameters whose names match any of some shell patterns. Where several groups
// match, each replaces the settings that it gives.
struct ParameterGroup {
  std::vector<std::string> patterns;
  bool has_rate = false;           // The schedule gives the group a Rate of its own.
  std::optional<double> momentum;  // Or Adam's first beta.
  std::optional<double> beta2;
  std::optional<double> epsilon;
  std::optional<double> weight_decay;
  std::optional<bool> nesterov;
};

// What a model multiplies one parameter's learning rate and its weight decay by.
struct Pace {
  double rate = 1;
  double decay = 1;
};

// An optimizer's settings. Each optimizer computes what its namesake in torch.optim does.
struct OptimizerConfig {
  Optimizer type = Optimizer::kAdam;
  double momentum = 0;
  double weight_decay = 0;
  std::optional<double> clip_norm;
  // A row of a built-in model's embeddings, and its moments, change only in steps that give it a
  // gradient, as with torch.optim.SparseAdam.
  bool sparse_embeddings = false;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  bool nesterov = false;
  std::vector<ParameterGroup> groups;
  // The decay of a moving average of the weights, which begins as those after the first update.
  std::optional<double> average;
  std::map<std::string, Pace> paces;  // By the parameter's name.

  // Returns the factor that turns summed gradients, whose 2-norm is `norm`, into their clipped
  // mean.
  double GradientScale(double norm, double total_weight) const {
    if (!clip_norm) return 1 / total_weight;
    return std::min(1.0, *clip_norm / (norm / total_weight + 1e-6)) / total_weight;
  }
};

// What a schedule sets for one step.
struct Rate {
  double lr = 0;
  std::optional<double> momentum;
};

// How some parameters are stepped, with their groups applied.
struct StepRule {
  Optimizer type = Optimizer::kAdam;
  double momentum = 0;  // Or Adam's first beta.
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  bool nesterov = false;
  size_t rate = 0;  // An index into Update::rates.
  double rate_factor = 1;

  bool operator==(const StepRule&) const = default;
};

// The arguments of an optimizer's kernel.
struct StepArgs {
  StepRule rule;
  int64_t number = 1;
  double lr = 0;
};

// The arguments of one optimizer step.
struct Update {
  int64_t number = 1;  // Counts from 1, for Adam's bias correction.
  double lr = 0;
  double total_weight = 1;  // The sum of the samples' weights over the global batch.
  // The optimizer's, and then each of its groups'. If there are none, all have `lr`.
  std::span<const Rate> rates;

  StepArgs For(StepRule rule) const {
    if (rates.empty()) return {rule, number, lr * rule.rate_factor};
    // SGD without a momentum keeps no state for one.
    if (rule.momentum != 0) rule.momentum = rates[rule.rate].momentum.value_or(rule.momentum);
    return {rule, number, rates[rule.rate].lr * rule.rate_factor};
  }
};

// Returns the rule for each trained parameter, of which `names` has all the names. It fails if a
// pattern matches none.
absl::StatusOr<std::vector<StepRule>> RulesFor(const OptimizerConfig& optimizer,
                                               std::span<const std::vector<std::string>> names);

}  // namespace muster
