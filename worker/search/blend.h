#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/api/scores.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/job/task.h"

namespace muster {

// How an ensemble weighs the trials of a search.
struct Blend {
  std::vector<double> shares;         // One for each outcome.
  std::optional<double> temperature;  // For a classifier.
  // Each held-out row is scored by the networks of its own fold, which did not train on it.
  Scores validation;
};

// Chooses from the outcomes' held-out outputs. `task` is that of any trial of `search`.
absl::StatusOr<Blend> ChooseBlend(const v1::JobPlan& search, Task& task,
                                  std::span<const v1::TrialOutcome> outcomes,
                                  const std::stop_token& stop);

}  // namespace muster
