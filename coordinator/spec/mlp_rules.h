#pragma once

#include <memory>

#include "coordinator/spec/model_rules.h"

// The rules of the family of multilayer perceptrons.
namespace muster {

std::unique_ptr<ModelRules> LinearRules();
std::unique_ptr<ModelRules> MlpRules();

}  // namespace muster
