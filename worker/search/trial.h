#pragma once

#include "muster/v1/worker_service.pb.h"
#include "worker/search/slot.h"

namespace muster {

// Trains one trial on each fold, and stores its outcome if the order would keep that. A trial's
// own failure is part of its report.
v1::TrialReport RunTrial(const TrialSlot& slot, const v1::TrialOrder& order);

}  // namespace muster
