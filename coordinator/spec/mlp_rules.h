#pragma once

#include <cstdint>
#include <memory>

#include "coordinator/spec/model_rules.h"
#include "core/data/schema.h"

// The rules of the family of multilayer perceptrons.
namespace muster {

std::unique_ptr<ModelRules> LinearRules();
std::unique_ptr<ModelRules> MlpRules();
std::unique_ptr<ModelRules> TabularRules();
// `auto` is a search over `tabular`, and `ensemble` a sum of networks of this family.
std::unique_ptr<ModelRules> AutoRules();
std::unique_ptr<ModelRules> EnsembleRules();

// The passes that `tabular` makes over a table of so many rows: about a million samples in all.
double UsualPasses(double rows);

// About the number of weights of a resolved `linear`, `mlp` or `tabular`.
int64_t MlpParameters(const v1::ModelSpec& model, const Schema& schema);

}  // namespace muster
