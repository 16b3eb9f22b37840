#pragma once

#include "coordinator/plan/plan_job.h"
#include "coordinator/storage/blob_store.h"
#include "muster/v1/stored.pb.h"

// When a job may go on from a checkpoint, and what may change then.
namespace muster {

// Prepares a job that goes on from the request's checkpoint, which must be of a job with the same
// batches and model.
absl::StatusOr<PreparedJob> PrepareFromCheckpoint(const v1::SubmitJobRequest& request,
                                                  const BlobStore& blobs, DatasetStore& datasets,
                                                  const StoredDataset::Gone& gone);

// The new plan of a job that has ended.
absl::StatusOr<PreparedJob> PrepareResumed(const v1::ResumeJobRequest& request, const v1::Job& job,
                                           v1::JobPlan plan, const BlobStore& blobs,
                                           DatasetStore& datasets);

}  // namespace muster
