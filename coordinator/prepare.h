#pragma once

#include <string>
#include <vector>

#include "core/wire/block_format.h"
#include "muster/v1/job.pb.h"

namespace muster {

struct PreparedJob {
  v1::JobPlan plan;
  std::vector<std::string> notices;
};

// Turns a spec into a plan: resolves it, derives the splits, fits the schema, and encodes every row
// once, so that a job that is accepted has no bad row to meet. An error begins with the key at
// fault.
absl::StatusOr<PreparedJob> PrepareJob(const v1::JobSpec& spec, const FetchBlob& fetch);

}  // namespace muster
