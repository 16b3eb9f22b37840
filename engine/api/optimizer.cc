#include "engine/api/optimizer.h"

#include <fnmatch.h>

#include "core/base/wording.h"

namespace muster {
namespace {

void ApplyGroup(const ParameterGroup& group, size_t rate, StepRule& rule) {
  if (group.has_rate) rule.rate = rate;
  rule.momentum = group.momentum.value_or(rule.momentum);
  rule.beta2 = group.beta2.value_or(rule.beta2);
  rule.epsilon = group.epsilon.value_or(rule.epsilon);
  rule.weight_decay = group.weight_decay.value_or(rule.weight_decay);
  rule.nesterov = group.nesterov.value_or(rule.nesterov);
}

absl::Status MatchesNothing(const std::string& pattern,
                            std::span<const std::vector<std::string>> names) {
  std::string examples;
  if (!names.empty()) {
    examples = absl::StrCat(". The names go from ", Quoted(names.front().front()), " to ",
                            Quoted(names.back().front()), ", and * stands for any text.");
  }
  return Invalid("train.optimizer.groups: ", Quoted(pattern), " matches no trained parameter",
                 examples);
}

}  // namespace

absl::StatusOr<std::vector<StepRule>> RulesFor(const OptimizerConfig& optimizer,
                                               std::span<const std::vector<std::string>> names) {
  const bool sgd = optimizer.type == Optimizer::kSgd;
  std::vector<StepRule> rules(
      names.size(), {optimizer.type, sgd ? optimizer.momentum : optimizer.beta1, optimizer.beta2,
                     optimizer.epsilon, optimizer.weight_decay, optimizer.nesterov});
  for (size_t group = 0; group < optimizer.groups.size(); ++group) {
    for (const std::string& pattern : optimizer.groups[group].patterns) {
      const auto matches = [&](const std::string& name) {
        return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      };
      bool matched = false;
      for (size_t parameter = 0; parameter < names.size(); ++parameter) {
        if (std::ranges::none_of(names[parameter], matches)) continue;
        ApplyGroup(optimizer.groups[group], 1 + group, rules[parameter]);
        matched = true;
      }
      if (!matched) return MatchesNothing(pattern, names);
    }
  }
  for (auto name = names.begin(); StepRule& rule : rules) {
    rule.nesterov &= rule.momentum != 0;
    const auto paced = optimizer.paces.find((name++)->front());
    if (paced == optimizer.paces.end()) continue;
    const auto [rate, decay] = paced->second;
    rule.rate_factor = rate;
    // AdamW multiplies the decay by the rate, whose factor is not meant for it.
    rule.weight_decay *= optimizer.type == Optimizer::kAdamW ? decay / rate : decay;
  }
  return rules;
}

}  // namespace muster
