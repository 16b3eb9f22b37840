#pragma once

#include "engine/train/trainer.h"
#include "muster/v1/worker_service.pb.h"

// The engine's records, as messages.
namespace muster {

// With the confusion matrix, if there is one. An epoch's record leaves that out.
v1::Scores ToMessage(const Scores& scores, const v1::Feature& target);
v1::PassRun ToMessage(const PassRun& run);
v1::EpochRecord ToMessage(const EpochRecord& record);

}  // namespace muster
