#pragma once

#include <memory>

#include "client/cluster.h"
#include "client/job_file.h"

namespace muster {

// Takes a job from its file to the coordinator's queue. The steps go in the order below, which
// finds each kind of mistake before any slower work is done. Errors say where in the job or the
// data they are.
class Submission {
 public:
  // Opens the training source. It needs no cluster.
  static absl::StatusOr<Submission> Open(JobFile job);

  const v1::JobSpec& spec() const { return job_.spec; }

  absl::Status Check(Cluster& cluster) const;
  // Drains every source.
  absl::Status Upload(Cluster& cluster);
  absl::StatusOr<v1::SubmitJobResponse> Submit(Cluster& cluster, bool dry_run) const;

 private:
  explicit Submission(JobFile job) : job_(std::move(job)) {}

  ColumnHint HintForTraining(const std::string& column) const;
  ColumnHint HintForHeldOut(const std::string& column) const;
  absl::Status UploadPart(Cluster& cluster, const std::string& key, Source& source,
                          v1::DataPart& part) const;

  JobFile job_;
  std::unique_ptr<Source> train_;  // Null if the job names none, which Check reports.
  double ingest_seconds_ = 0;
};

}  // namespace muster
