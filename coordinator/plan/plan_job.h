#pragma once

#include <string>
#include <vector>

#include "coordinator/jobs/prepared_job.h"
#include "muster/v1/client_service.pb.h"

// Job planning: from a submitted spec and its datasets to the plan that workers run.
namespace muster {

// Refuses epochs that the data cannot fill, and adds notices if the number of steps may surprise.
absl::Status CheckSteps(const v1::JobPlan& plan, std::vector<std::string>& notices);

// Completes the plan of a job whose data is prepared. It reads no data, so the trials of a search
// can each complete a copy of one preparation. `given` is its `train` without any defaults.
absl::Status CompletePlan(const v1::TrainSpec& given, PreparedJob& job);

// Finds what is wrong with a job before its data is sent.
absl::StatusOr<v1::CheckJobResponse> CheckJob(const v1::CheckJobRequest& request);

// Begins the feed of a prepared job whose source is live, from `feed` and the request's first
// segment.
absl::Status BeginFeed(const v1::SubmitJobRequest& request, v1::Feed feed,
                       const PrepareRequest& store, PreparedJob& job);

// Turns a request into a plan: resolves its spec, derives the splits, fits the schema, and checks
// every row, so that a job that is accepted has no bad row to meet. An error begins with the key at
// fault. `saved` is the plan in the checkpoint that the job resumes from, if any.
absl::StatusOr<PreparedJob> PrepareJob(const v1::SubmitJobRequest& request, DatasetStore& datasets,
                                       const StoredDataset::Gone& gone,
                                       const v1::JobPlan* saved = nullptr);

}  // namespace muster
