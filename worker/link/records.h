#pragma once

#include "muster/v1/worker_service.pb.h"
#include "worker/engine/trainer.h"

// The engine's records, as messages.
namespace muster {

v1::Scores ToMessage(const Scores& scores);
v1::EpochRecord ToMessage(const EpochRecord& record);

}  // namespace muster
