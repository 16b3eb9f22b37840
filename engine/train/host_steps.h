#pragma once

#include <memory>

#include "engine/train/gradient_sum.h"

namespace muster {

// Returns the synchronous StepQueue, which computes each step as it is pushed. It borrows `engine`
// and `samples`.
std::unique_ptr<StepQueue> MakeHostSteps(Engine& engine, Samples& samples,
                                         std::unique_ptr<GradientSum> sum);

}  // namespace muster
