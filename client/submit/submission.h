#pragma once

#include <map>
#include <memory>
#include <optional>

#include "client/cluster/cluster.h"
#include "client/job_file/job_file.h"
#include "client/predict/kept_columns.h"
#include "client/sources/source.h"

namespace muster {

// Takes a job to the coordinator's queue. The steps go in the order below, which finds each kind of
// mistake before any slower work is done. Errors say where in the job or the data they are.
class Submission {
 public:
  // Opens the job's first source. It needs no cluster. With a model, `job` has only what
  // SubmitJobRequest then takes, unless it trains: then the model is its train.init_from. A job
  // that goes on from a checkpoint reads its data as the checkpoint's model, `resumed`, did.
  static absl::StatusOr<Submission> Open(v1::JobKind kind, JobFile job,
                                         std::optional<v1::TrainedModel> model = {},
                                         std::optional<v1::TrainedModel> resumed = {});

  const v1::JobSpec& spec() const { return job_.spec; }
  bool trains() const { return kind_ == v1::JOB_KIND_TRAIN; }
  // Says where in the job file the key is that an error begins with.
  absl::Status Locate(const absl::Status& status) const;

  // Has a training job go on from a checkpoint that the cluster holds.
  void GoOnFrom(std::string checkpoint) { checkpoint_ = std::move(checkpoint); }

  absl::Status Check(Cluster& cluster);
  // Sends a user's model, and drains every source. `reuse` is as in Upload, and `kept` gets its
  // columns of the test source.
  absl::Status SendData(Cluster& cluster, bool reuse, KeptColumns* kept = nullptr);
  absl::StatusOr<v1::SubmitJobResponse> Submit(Cluster& cluster, bool dry_run) const;

 private:
  // Columns that are not in it are unused, or for series have their SeriesHint.
  using HintMap = std::map<std::string, ColumnHint>;

  Submission() = default;

  // The spec that says how the data is read.
  const v1::JobSpec& Trained() const { return model_ ? model_->spec() : job_.spec; }

  bool RecordsReading() const;
  absl::Status OpenFirst();
  // For a source other than the training source.
  absl::StatusOr<std::unique_ptr<Source>> OpenLater(const SourceSpec& spec,
                                                    const HintMap& hints) const;
  absl::Status SendPrograms(Cluster& cluster);
  HintMap HintsForTraining() const;
  HintMap HintsLike(const v1::IngestResponse& training) const;
  HintMap HintsFor(const v1::TrainedModel& model) const;

  v1::JobKind kind_ = v1::JOB_KIND_TRAIN;
  JobFile job_{.origins = KeyOrigins("")};
  std::optional<v1::TrainedModel> model_;
  std::optional<v1::TrainedModel> init_;
  std::optional<v1::TrainedModel> resumed_;
  std::string checkpoint_;         // Its digest.
  std::unique_ptr<Source> first_;  // The training source, or with a model, the test source.
  std::vector<std::string> features_;
  std::vector<std::string> notices_;
  double ingest_seconds_ = 0;
};

}  // namespace muster
