#pragma once

#include <string>
#include <string_view>

#include "coordinator/spec/rules.h"
#include "muster/v1/job.pb.h"

// The rules and defaults of a job's task, its loss, and the score that it keeps its best weights
// by.
namespace muster {

// The rules that need no data.
void ResolveLoss(v1::JobSpec& spec, Rules& rules);

// Gives a plan that has its schema the default loss, and checks the loss against the target.
absl::Status FitLoss(v1::JobPlan& plan);

// Checks that `name`, the value of `key`, could be a validation score of the job. Returns `mode`,
// or if that is empty, whichever of min and max the name implies.
std::string ResolveScore(const v1::JobSpec& spec, const std::string& key, const std::string& name,
                         const std::string& mode_key, std::string mode, Rules& rules);

}  // namespace muster
