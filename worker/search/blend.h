#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/api/scores.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/task/task.h"

namespace muster {

// How an ensemble weighs the trials of a search.
struct Blend {
  std::vector<double> shares;         // One for each outcome.
  std::optional<double> temperature;  // For a classifier.
  // Each held-out row is scored by the networks of its own fold, which did not train on it.
  Scores validation;
};

// The rows of a held-out batch on which an ensemble is chosen. They are all, unless the search has
// millions of held-out outputs. `width` is the number of outputs of a row.
std::vector<int64_t> RowsToBlend(const v1::JobPlan& search, int width, const Batch& batch);

// Chooses from the outcomes' held-out outputs. `task` is that of any trial of `search`.
absl::StatusOr<Blend> ChooseBlend(const v1::JobPlan& search, Task& task,
                                  std::span<const v1::TrialOutcome> outcomes,
                                  const std::stop_token& stop);

}  // namespace muster
