#pragma once

#include <functional>
#include <string>
#include <vector>

#include "coordinator/jobs/feed.h"
#include "coordinator/service/cluster_state.h"
#include "muster/v1/client_service.pb.h"
#include "muster/v1/worker_service.pb.h"

namespace muster {

// The handlers of the RPCs that carry a live source from its client to its job's workers, and the
// upkeep of such jobs. coordinator/jobs/feed.h has the rules. It borrows the state, and any thread
// may call it.
class FeedCalls {
 public:
  explicit FeedCalls(ClusterState& state) : state_(state) {}

  // Calls `send`, without the lock, until it returns false or the job wants no more.
  absl::Status FeedJob(const v1::FeedJobRequest& request, const CallerGone& gone,
                       const std::function<bool(const v1::FeedJobResponse&)>& send);
  absl::StatusOr<v1::AddSegmentResponse> AddSegment(const v1::AddSegmentRequest& request,
                                                    const CallerGone& gone);
  absl::StatusOr<v1::GetSegmentsResponse> GetSegments(const v1::GetSegmentsRequest& request,
                                                      const CallerGone& gone);

  // Frees the segments that checkpoints are past, and stops the jobs whose sources have failed.
  void Tick(absl::Duration elapsed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

 private:
  // Returns null unless the job is active, and `feeder` is its client.
  ActiveJob* JobFedBy(const std::string& job_id, const std::string& feeder)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  absl::StatusOr<v1::AddSegmentResponse> Add(const v1::AddSegmentRequest& request,
                                             const CallerGone& gone);
  FeedOrders OrdersOf(const ActiveJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  absl::Status ReleaseSpent(ActiveJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  absl::Status StopIfSourceFailed(ActiveJob& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Deletes those of the datasets and blobs that no job names.
  absl::Status Discard(const std::vector<std::string>& digests)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

  ClusterState& state_;
};

}  // namespace muster
