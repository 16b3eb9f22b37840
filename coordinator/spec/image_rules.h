#pragma once

#include "coordinator/spec/rules.h"
#include "muster/v1/spec.pb.h"

namespace muster {

// Checks an input's `image`, fills in its defaults, and gives the input the shape that it makes.
void ResolveImage(v1::ModelInput& input, Rules& rules);

}  // namespace muster
