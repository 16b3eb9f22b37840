#pragma once

#include "coordinator/plan/plan_job.h"
#include "coordinator/storage/blob_store.h"
#include "muster/v1/stored.pb.h"

// The rules of resuming: when a job may go on from a checkpoint, and which keys may change then.
namespace muster {

// Prepares a new job that resumes from the request's checkpoint. The checkpoint's job must match it
// in batches and model.
absl::StatusOr<PreparedJob> PrepareFromCheckpoint(const v1::SubmitJobRequest& request,
                                                  const BlobStore& blobs, DatasetStore& datasets,
                                                  const StoredDataset::Gone& gone);

// Prepares to run an ended job again from its newest intact checkpoint, with the request's changes
// to its `plan`.
absl::StatusOr<PreparedJob> PrepareResumed(const v1::ResumeJobRequest& request,
                                           const v1::StoredJob& stored, v1::JobPlan plan,
                                           const BlobStore& blobs, DatasetStore& datasets);

// The readings of its live source that a job would have behind it, if it went on from a checkpoint.
absl::StatusOr<int64_t> PassesOfCheckpoint(const std::string& digest, const BlobStore& blobs,
                                           DatasetStore& datasets);

}  // namespace muster
