#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "coordinator/service/client_calls.h"
#include "coordinator/service/cluster_state.h"
#include "coordinator/service/feed_calls.h"
#include "coordinator/service/search_calls.h"
#include "coordinator/service/worker_calls.h"
#include "core/rpc/metrics_endpoint.h"

namespace muster {

// The coordinator, apart from its gRPC server. It opens the state folder, owns the ClusterState and
// the RPC handlers, and does the periodic work. Any thread may call it.
class Coordinator {
 public:
  // Opens a state folder. Its jobs go on from where they were, with the workers that they had.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const std::filesystem::path& folder,
                                                           const StorageOptions& options = {},
                                                           const ClusterPolicy& policy = {});

  ClientCalls& client_calls() { return client_calls_; }
  WorkerCalls& worker_calls() { return worker_calls_; }
  FeedCalls& feed_calls() { return feed_calls_; }
  SearchCalls& search_calls() { return search_calls_; }
  BlobStore& blobs() const { return *state_.blobs; }
  DatasetStore& datasets() const { return *state_.datasets; }

  // Drops workers that have been silent too long, and maintains the stores. `elapsed` should be the
  // nominal time between calls, so that a pause of the coordinator itself times no worker out.
  void Tick(absl::Duration elapsed);

  // Ends every call that waits, with UNAVAILABLE.
  void Stop();

  std::vector<Metric> CollectMetrics();

 private:
  Coordinator(std::filesystem::path folder, std::unique_ptr<BlobStore> blobs,
              std::unique_ptr<DatasetStore> datasets, JobTable jobs, const ClusterPolicy& policy)
      : folder_(std::move(folder)),
        state_(policy, std::move(blobs), std::move(datasets), std::move(jobs)) {}

  // Fails the stored jobs that an earlier policy accepted and the current one refuses.
  absl::Status FailRefusedJobs();
  WriteFailures::Tally FailedWrites() ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);
  // Warns the log and the running jobs if writes have failed since the last warning.
  void WarnOfFailedWrites(absl::Duration elapsed) ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_.mutex);

  const std::filesystem::path folder_;
  ClusterState state_;
  ClientCalls client_calls_{state_};
  WorkerCalls worker_calls_{state_};
  FeedCalls feed_calls_{state_};
  SearchCalls search_calls_{state_};
  absl::Duration until_collection_ ABSL_GUARDED_BY(state_.mutex);
  absl::Duration until_warning_ ABSL_GUARDED_BY(state_.mutex);
  int64_t failures_warned_of_ ABSL_GUARDED_BY(state_.mutex) = 0;
};

}  // namespace muster
