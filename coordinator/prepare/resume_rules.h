#pragma once

#include "coordinator/prepare/prepare.h"
#include "coordinator/storage/blob_store.h"
#include "muster/v1/stored.pb.h"

// When a job may go on from a checkpoint, and what may change then.
namespace muster {

// Has `job` go on from the checkpoint `digest`, which must be of a job with the same batches and
// model.
absl::Status ResumeFrom(const std::string& digest, const BlobStore& blobs, PreparedJob& job);

// The new plan of a job that has ended.
absl::StatusOr<PreparedJob> PrepareResumed(const v1::ResumeJobRequest& request, const v1::Job& job,
                                           v1::JobPlan plan, const BlobStore& blobs,
                                           DatasetStore& datasets);

}  // namespace muster
