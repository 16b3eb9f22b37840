#pragma once

#include <stop_token>
#include <string>

#include <absl/status/status.h>

#include "engine/api/tensors.h"
#include "muster/v1/worker_service.pb.h"
#include "worker/link/worker_client.h"
#include "worker/task/task.h"

namespace muster {

// A trained model, whose files go to the coordinator. It borrows all that it is given.
struct ModelFiles {
  const std::string& job_id;
  const v1::JobSpec& spec;
  const Task& task;
  const Tensors& weights;

  // Stores the files, and gives `result` their digests.
  absl::Status Send(WorkerClient& client, const std::stop_token& stop,
                    v1::MemberResult& result) const;
};

}  // namespace muster
