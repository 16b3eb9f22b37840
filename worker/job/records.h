#pragma once

#include "engine/tables/importance.h"
#include "engine/train/trainer.h"
#include "muster/v1/worker_service.pb.h"

// Converts the engine's scores and epoch records to Protobuf messages.
namespace muster {

// The message includes the confusion matrix, if there is one. The scores in an epoch's record leave
// it out.
v1::Scores ToMessage(const Scores& scores, const v1::Feature& target);
v1::PassRun ToMessage(const PassRun& run);
v1::EpochRecord ToMessage(const EpochRecord& record);

void SetImportances(const Importances& importances, v1::Finished& finished);

}  // namespace muster
