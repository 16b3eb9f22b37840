#include "coordinator/plan/search_checkpoint.h"

#include <string_view>
#include <utility>

#include "core/base/status.h"
#include "core/wire/digest.h"

namespace muster {

absl::StatusOr<std::string> EncodeSearchCheckpoint(v1::CheckpointHeader header,
                                                   const std::vector<std::string>& outcomes,
                                                   const BlobStore& blobs) {
  std::string all;
  for (const std::string& digest : outcomes) {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, blobs.Get(digest));
    header.add_outcome_bytes(std::ssize(bytes));
    all += bytes;
  }
  return EncodeCheckpoint(header, all.size(), [&all](std::string& bytes) { bytes += all; });
}

absl::Status RestoreSearch(const DecodedCheckpoint& checkpoint, PreparedJob& job) {
  const v1::CheckpointHeader& header = checkpoint.header;
  std::string_view rest = checkpoint.safetensors;
  for (const int64_t size : header.outcome_bytes()) {
    if (size < 0 || std::cmp_greater(size, rest.size()))
      return Invalid("--resume: the checkpoint is damaged");
    job.outcomes.push_back(Digest(job.blobs.emplace_back(rest.substr(0, size))));
    rest.remove_prefix(size);
  }
  job.trials.assign(header.trials().begin(), header.trials().end());
  job.search_seconds = header.progress().fit_seconds();
  job.start.set_step(header.trials_size());
  return absl::OkStatus();
}

}  // namespace muster
