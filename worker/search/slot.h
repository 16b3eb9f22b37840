#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "muster/v1/worker_service.pb.h"
#include "worker/job/member_context.h"
#include "worker/link/shared_splits.h"
#include "worker/link/split_reader.h"
#include "worker/task/agent_options.h"
#include "worker/task/job_config.h"
#include "worker/task/task.h"

namespace muster {

// A place where one trial of a search runs at a time: a core or a GPU. It borrows all that it is
// given, and only its own thread may use it.
struct TrialSlot {
  int number = 0;  // Among those of its seat.
  std::string device;
  const v1::JobPlan& plan;
  const AgentOptions& options;
  const SplitReader& reader;  // Its `stop` is requested when the seat ends.
  SharedSplits& splits;
  Totals& totals;
  std::stop_token cut;  // Requested when the search is ending.
};

// An ordinary job's model and engine, in a slot. Its parts refer to each other, so it stays where
// it was made.
struct SlotJob {
  static absl::StatusOr<std::unique_ptr<SlotJob>> Make(const TrialSlot& slot, v1::JobPlan plan);

  v1::JobPlan plan;
  JobConfig config;
  std::unique_ptr<Task> task;
};

}  // namespace muster
