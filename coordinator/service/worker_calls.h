#pragma once

#include "coordinator/service/cluster_state.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The handlers of the worker service's RPCs, which worker_service.proto describes. It borrows the
// state, and any thread may call it.
class WorkerCalls {
 public:
  explicit WorkerCalls(ClusterState& state) : state_(state) {}

  absl::StatusOr<v1::RegisterResponse> Register(const v1::RegisterRequest& request);
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const v1::HeartbeatRequest& request,
                                                  const CallerGone& gone);
  absl::StatusOr<v1::ReportResponse> Report(const v1::ReportRequest& request);
  absl::StatusOr<v1::BeginAttemptResponse> BeginAttempt(const v1::BeginAttemptRequest& request);
  absl::StatusOr<v1::SetKeyResponse> SetKey(const v1::SetKeyRequest& request);
  absl::StatusOr<v1::GetKeyResponse> GetKey(const v1::GetKeyRequest& request,
                                            const CallerGone& gone);

 private:
  // Returns the job in whose current generation `seat` is a member, or ABORTED.
  absl::StatusOr<ActiveJob*> JobOfGeneration(const v1::Seat& seat)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

  ClusterState& state_;
};

}  // namespace muster
