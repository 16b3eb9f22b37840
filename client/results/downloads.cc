#include "client/results/downloads.h"

#include <algorithm>

#include "client/results/results_folder.h"
#include "client/terminal/terminal.h"

namespace muster {

absl::Status Downloads::SaveCheckpoints(const v1::Job& job, int64_t logged_epoch) {
  MUSTER_RETURN_IF_ERROR(SaveFetchedIfDue(logged_epoch));
  const auto& all = job.checkpoints();
  auto next = std::ranges::find(all, saved_ ? saved_->digest() : "", &v1::Checkpoint::digest);
  for (next = next == all.end() ? all.begin() : next + 1; next != all.end() && !fetched_; ++next) {
    absl::StatusOr<DraftFile> draft = Fetch(next->digest(), kCheckpointFile);
    if (absl::IsNotFound(draft.status())) continue;  // A later one has taken its place.
    if (absl::IsDataLoss(draft.status())) {
      Tell(absl::StrCat("note: the checkpoint of step ", next->step(), " is damaged"));
      continue;
    }
    MUSTER_RETURN_IF_ERROR(draft.status());
    fetched_ = std::make_unique<Fetched>(*next, *std::move(draft));
    MUSTER_RETURN_IF_ERROR(SaveFetchedIfDue(logged_epoch));
  }
  return absl::OkStatus();
}

absl::Status Downloads::SaveFetchedIfDue(int64_t logged_epoch) {
  if (!fetched_ || fetched_->checkpoint.epoch() > logged_epoch) return absl::OkStatus();
  const std::unique_ptr<Fetched> due = std::move(fetched_);
  std::error_code ignored;
  if (saved_) {
    std::filesystem::rename(folder_ / kCheckpointFile, folder_ / kEarlierCheckpointFile, ignored);
  }
  MUSTER_RETURN_IF_ERROR(Commit(due->draft));
  saved_ = due->checkpoint;
  return absl::OkStatus();
}

absl::StatusOr<DraftFile> Downloads::FetchArtifact(const v1::Artifact& artifact) const {
  if (!IsPlainName(artifact.name())) {
    return absl::DataLossError("the job has a result named \"" + artifact.name() + "\"");
  }
  MUSTER_ASSIGN_OR_RETURN(DraftFile draft, Fetch(artifact.digest(), artifact.name()));
  MUSTER_RETURN_IF_ERROR(meter_.Time(0, [&] { return draft.file().Sync(); }));
  return draft;
}

absl::StatusOr<DraftFile> Downloads::Fetch(const std::string& digest,
                                           const std::string& name) const {
  return cluster_.FetchBlob(digest, folder_ / name, [this](File& file, std::string_view chunk) {
    return meter_.Time(chunk.size(), [&] { return file.Write(chunk); });
  });
}

absl::Status Downloads::Commit(DraftFile& draft) const {
  return meter_.Time(0, [&] { return draft.Commit(Durability::kSynced); });
}

}  // namespace muster
