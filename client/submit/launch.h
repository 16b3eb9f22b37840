#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cluster/private_cluster.h"
#include "client/submit/follow.h"
#include "client/submit/submission.h"
#include "client/terminal/interrupts.h"

namespace muster {

// Takes one job through a cluster: the user's, or a private one that ends with this object.
class Launch {
 public:
  Launch(const Endpoint& endpoint, absl::Duration reconnect)
      : shared_(std::make_unique<Cluster>(endpoint, reconnect)) {}
  // Its coordinator starts in Check.
  struct Private {
    bool verbose = false;
    std::string room;  // As in PrivateCluster::Start.
  };
  explicit Launch(Private options);

  // Not before Check, if the cluster is private.
  Cluster& cluster() { return shared_ != nullptr ? *shared_ : private_->cluster(); }

  absl::Status Check(Submission& submission);
  // Sends the data, and then the job.
  absl::StatusOr<v1::SubmitJobResponse> Submit(Submission& submission, bool dry_run,
                                               KeptColumns* kept = nullptr);
  // Ctrl-C cancels the job, unless it is on the user's cluster and `may_go_on`.
  absl::StatusOr<v1::Job> Follow(const std::string& job_id, Viewing viewing, bool may_go_on = true);

 private:
  Private options_;
  std::optional<OnInterrupt> on_interrupt_;
  std::unique_ptr<Cluster> shared_;
  std::unique_ptr<PrivateCluster> private_;
};

}  // namespace muster
