#pragma once

#include <memory>

#include "coordinator/spec/model_rules.h"

// The rules of the family of recurrent forecasters.
namespace muster {

std::unique_ptr<ModelRules> RnnRules();
std::unique_ptr<ModelRules> DeepArRules();

}  // namespace muster
