#pragma once

#include <absl/status/status.h>

#include "worker/search/slot.h"

namespace muster {

// Takes work from the coordinator and hands it in, until the seat ends. It fails only if the slot's
// device has, and the process must then end.
absl::Status ServeSlot(const TrialSlot& slot);

}  // namespace muster
