#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "coordinator/jobs/prepared_job.h"
#include "coordinator/storage/blob_store.h"
#include "core/wire/checkpoint.h"
#include "muster/v1/stored.pb.h"

// The checkpoint of a search: its settled trials, and the outcomes that are kept. It lets a search
// go on from its results folder. One that stays on its cluster needs none.

namespace muster {

// `header` has all but the outcomes' sizes.
absl::StatusOr<std::string> EncodeSearchCheckpoint(v1::CheckpointHeader header,
                                                   const std::vector<std::string>& outcomes,
                                                   const BlobStore& blobs);

// Gives a new job the checkpoint's trials and outcomes.
absl::Status RestoreSearch(const DecodedCheckpoint& checkpoint, PreparedJob& job);

}  // namespace muster
