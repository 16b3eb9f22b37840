#pragma once

#include <map>
#include <memory>
#include <optional>

#include "client/cluster/cluster.h"
#include "client/job_file/job_file.h"
#include "client/predict/kept_columns.h"
#include "client/sources/source.h"
#include "client/submit/column_hints.h"
#include "client/submit/feeder.h"
#include "core/wire/segments.h"

namespace muster {

// The submission of one job: Open, Check, SendData and Submit take it to the coordinator's queue.
// That order finds each kind of mistake before any slower work is done. Errors say where in the job
// or the data they are. It owns the job and its open source, and is for one thread.
class Submission {
 public:
  // Opens the job's first source, which needs no cluster. For a training job, `model` is its
  // train.init_from. Otherwise it is the model to apply, and `job` has only the keys that
  // SubmitJobRequest allows beside one. A job that resumes from a checkpoint reads its data as the
  // checkpoint's model, `resumed`, did.
  static absl::StatusOr<Submission> Open(v1::JobKind kind, JobFile job,
                                         std::optional<v1::TrainedModel> model = {},
                                         std::optional<v1::TrainedModel> resumed = {});

  const v1::JobSpec& spec() const { return job_.spec; }
  bool trains() const { return kind_ == v1::JOB_KIND_TRAIN; }
  // Whether the job's training source is read while it trains.
  bool live() const { return !model_ && IsLive(job_.spec); }
  // Prefixes an error that begins with a key with that key's line in the job file, or its flag.
  absl::Status Locate(const absl::Status& status) const;

  // Has a training job resume from a checkpoint that the cluster holds, given by its digest.
  void ResumeFrom(std::string checkpoint) { checkpoint_ = std::move(checkpoint); }

  // Has the coordinator check the spec and the columns' names, before any data is sent.
  absl::Status Check(Cluster& cluster);
  // Uploads a user's model, and every source. `reuse` sets Upload::reuse, and `kept` gets its
  // columns of the test source.
  absl::Status SendData(Cluster& cluster, bool reuse, KeptColumns* kept = nullptr);
  absl::StatusOr<v1::SubmitJobResponse> Submit(Cluster& cluster, bool dry_run) const;

  // Feeds a live job that Submit has queued. Returns null for any other.
  std::unique_ptr<Feeder> Feed(const Cluster& cluster, const v1::SubmitJobResponse& submitted);
  // Takes the place of all the steps after Open, for a live job that `request` has resumed: feeds
  // it this submission's training source.
  absl::StatusOr<std::unique_ptr<Feeder>> FeedResumed(Cluster& cluster,
                                                      const v1::ResumeJobRequest& request,
                                                      const v1::ResumeJobResponse& resumed);

 private:
  Submission() = default;

  // The spec that says how the data is read.
  const v1::JobSpec& Trained() const { return model_ ? model_->spec() : job_.spec; }

  bool RecordsReading() const;
  absl::Status OpenFirst();
  // Opens a source other than the training source, with the training source's options.
  absl::StatusOr<std::unique_ptr<Source>> OpenLater(const SourceSpec& spec,
                                                    const HintMap& hints) const;
  absl::Status SendPrograms(Cluster& cluster);
  // Hands the open training source over to `live_`.
  void BeginLive(bool reuse);
  HintMap HintsForTraining() const;
  HintMap HintsLike(const v1::IngestResponse& training) const;
  HintMap HintsFor(const v1::TrainedModel& model) const;

  v1::JobKind kind_ = v1::JOB_KIND_TRAIN;
  JobFile job_{.origins = KeyOrigins("")};
  std::optional<v1::TrainedModel> model_;
  std::optional<v1::TrainedModel> init_;
  std::optional<v1::TrainedModel> resumed_;
  std::string checkpoint_;         // The digest of the checkpoint to resume from, if any.
  std::unique_ptr<Source> first_;  // The training source, or with a model, the test source.
  std::shared_ptr<LiveSource> live_;
  bool first_is_part_ = false;
  std::string request_id_ = NewRequestId();
  std::vector<std::string> features_;
  std::vector<std::string> notices_;
  double ingest_seconds_ = 0;
};

}  // namespace muster
