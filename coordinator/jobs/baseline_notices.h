#pragma once

#include <string>
#include <vector>

#include "muster/v1/job.pb.h"

namespace muster {

// A notice for each backtest in which the model did worse than a forecast that needs none.
std::vector<std::string> BaselineNotices(const v1::Finished& finished);

}  // namespace muster
