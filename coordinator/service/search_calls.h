#pragma once

#include <cstdint>

#include <absl/base/thread_annotations.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "coordinator/service/cluster_state.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The handler of NextTrial, through which a search's workers hand in their work and take more. It
// borrows the state, and any thread may call it.
class SearchCalls {
 public:
  explicit SearchCalls(ClusterState& state) : state_(state) {}

  absl::StatusOr<v1::NextTrialResponse> NextTrial(const v1::NextTrialRequest& request,
                                                  const CallerGone& gone);

  // Stops the clocks of searches that have no workers, and closes those that must end.
  void Tick() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

 private:
  // Returns the search that has `seat`, with its state loaded, or ABORTED.
  absl::StatusOr<ActiveJob*> SearchOf(const v1::Seat& seat)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Takes what a slot has done. It fails with ABORTED if that ends the job.
  absl::Status HandIn(const v1::NextTrialRequest& request) ABSL_LOCKS_EXCLUDED(state_.mutex);
  absl::Status AddTrial(ActiveJob& job, v1::Trial trial, const v1::WorkerAccount& account)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Forgets the work of slots that are gone, so that others take it.
  absl::Status ReleaseLostWork(ActiveJob& job, const v1::NextTrialRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Returns the slot's next work, which may be none. It fails with ABORTED if the job has ended.
  absl::StatusOr<v1::NextTrialResponse> Dispatch(const v1::NextTrialRequest& request)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Returns no work if no trial can begin now.
  absl::StatusOr<v1::NextTrialResponse> BeginTrial(ActiveJob& job, ActiveSearch::Slot slot)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  absl::StatusOr<v1::NextTrialResponse> BeginConclusion(ActiveJob& job)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Stores a checkpoint if one is due, or if this is the `last` chance.
  absl::Status Checkpoint(const v1::Seat& seat, bool last) ABSL_LOCKS_EXCLUDED(state_.mutex);
  // Reconciles after the job has ended with `ended`, and returns the slot's answer.
  absl::Status Over(const absl::Status& ended) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

  ClusterState& state_;
};

}  // namespace muster
