#pragma once

#include <stop_token>

#include "muster/v1/worker_service.pb.h"
#include "worker/engine/engine.h"
#include "worker/link/worker_client.h"

namespace muster {

// Predicts this member's share of `samples`, and sends the outputs to the coordinator in parts.
// `result` gets their digests, and the ledger of the whole group.
absl::Status PredictShare(Engine& engine, Samples& samples, Collective& group, WorkerClient& client,
                          const std::stop_token& stop, v1::MemberResult& result);

}  // namespace muster
