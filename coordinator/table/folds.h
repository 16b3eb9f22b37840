#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "coordinator/table/holdout.h"
#include "core/order/selection.h"
#include "muster/v1/job.pb.h"

// The rows that a search holds out of a table. `holdout` has those that the test has left.

namespace muster {

// Fits a search's validation split and its number of folds to the table, unless the job gave them.
// Where the test is the latest rows, the validation is the latest of the others.
absl::Status FitHoldout(const Holdout& holdout, v1::JobPlan& plan);

// Returns the held-out rows of up to `folds` folds, which share no row and no group. There are
// fewer if the rows run out. It takes nothing from `holdout`.
absl::StatusOr<std::vector<Selection>> TakeFolds(const Holdout& holdout, int folds,
                                                 uint64_t random_key);

}  // namespace muster
