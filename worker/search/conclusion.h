#pragma once

#include <absl/status/statusor.h>

#include "muster/v1/worker_service.pb.h"
#include "worker/search/slot.h"

namespace muster {

// Makes a search's model, which is its best trial or an ensemble, and sends its files. Nothing
// reads the test before the model is settled.
absl::StatusOr<v1::MemberResult> Conclude(const TrialSlot& slot, const v1::Conclusion& conclusion);

}  // namespace muster
