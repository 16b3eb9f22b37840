#pragma once

#include <string>
#include <vector>

#include "coordinator/spec/rules.h"
#include "muster/v1/job.pb.h"

// The rules and defaults of a job's task, its loss, and the score that it keeps its best weights
// by.
namespace muster {

// The rules that need no data.
void ResolveLoss(v1::JobSpec& spec, Rules& rules);

// Gives a plan that has its schema the default loss, and checks the loss against the target.
absl::Status FitLoss(v1::JobPlan& plan);

// The names that an epoch's validation scores could have.
std::vector<std::string> EpochScoresOf(const v1::JobSpec& spec);

// Checks that `name`, the value of `key`, is one of `names`. Returns `mode`, or if that is empty,
// whichever of min and max the name implies.
std::string ResolveScore(const std::vector<std::string>& names, const std::string& key,
                         const std::string& name, const std::string& mode_key, std::string mode,
                         Rules& rules);

}  // namespace muster
