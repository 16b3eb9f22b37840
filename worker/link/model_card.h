#pragma once

#include <string>

#include "muster/v1/job.pb.h"

namespace muster {

// The text of model.json: all that is needed, beside the weights, to use a job's model.
std::string ModelCard(const std::string& job_id, const v1::JobPlan& plan,
                      const std::string& weights_sha256);

}  // namespace muster
