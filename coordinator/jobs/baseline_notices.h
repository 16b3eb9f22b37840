#pragma once

#include <string>
#include <vector>

#include "muster/v1/job.pb.h"

namespace muster {

// Compares a forecaster with the naive baselines. Returns a notice for each backtest in which it
// lost to one, or in which its intervals were too narrow.
std::vector<std::string> BaselineNotices(const v1::Finished& finished);

}  // namespace muster
