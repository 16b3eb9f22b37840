#pragma once

#include "coordinator/spec/rules.h"
#include "muster/v1/job.pb.h"

// The rules and defaults of a job's task, its loss, and the score that it keeps its best weights
// by.
namespace muster {

// The rules that need no data.
void ResolveLoss(v1::JobSpec& spec, Rules& rules);

// Gives a plan that has its schema the default loss, and checks the loss against the target.
absl::Status FitLoss(v1::JobPlan& plan);

}  // namespace muster
