#include "coordinator/service/cluster_state.h"

#include <utility>

#include "core/base/logging.h"
#include "core/base/stopwatch.h"
#include "core/rpc/rpc.h"
#include "core/wire/model_types.h"

namespace muster {

absl::Status ClusterPolicy::CheckModel(const v1::JobSpec& spec) const {
  if (user_models || !(IsUserModel(spec) || spec.model().has_path())) return absl::OkStatus();
  return Invalid("model.type: this cluster runs no user's model, because its coordinator has ",
                 "--no-user-models");
}

absl::StatusOr<std::string> ClusterState::GetBlob(const std::string& digest) const {
  absl::StatusOr<std::string> manifest = datasets->Manifest(digest);
  if (absl::IsNotFound(manifest.status())) return blobs->Get(digest);
  return manifest;
}

absl::StatusOr<ActiveJob*> ClusterState::JobOf(const v1::Seat& seat) {
  ActiveJob* job = jobs.FindActive(seat.job_id());
  if (job != nullptr && job->FindSeat(seat.id()) != nullptr) return job;
  return absl::AbortedError("the worker's seat is over");
}

absl::Status ClusterState::Await(const std::function<bool()>& ready, absl::Duration limit,
                                 const CallerGone& gone) {
  constexpr absl::Duration kGonePoll = absl::Milliseconds(50);
  const Stopwatch waited;
  while (!stopping) {
    if (gone()) return absl::CancelledError("the caller went away");
    if (ready() || absl::Seconds(waited.Seconds()) >= limit) return absl::OkStatus();
    changed.WaitWithTimeout(mutex, kGonePoll);
  }
  return absl::UnavailableError(kShuttingDown);
}

absl::Status ClusterState::KeepCheckpoint(ActiveJob& job, v1::Checkpoint checkpoint) {
  checkpoint.clear_open_pass();
  const auto before = job.job().checkpoints();
  // A member that used to be rank 0 may deliver an older checkpoint late.
  const bool newest =
      before.empty() || std::pair(checkpoint.step(), checkpoint.epoch()) >
                            std::pair(before.rbegin()->step(), before.rbegin()->epoch());
  std::string unwanted = checkpoint.digest();
  if (newest && checkpoint.epoch() <= job.job().epoch() && blobs->Has(checkpoint.digest())) {
    MUSTER_RETURN_IF_ERROR(jobs.AddCheckpoint(job, checkpoint));
    unwanted = job.job().checkpoints_size() > before.size() ? "" : before.begin()->digest();
  }
  blobs->ReleaseClaim(checkpoint.digest());
  if (unwanted.empty()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const auto named, jobs.ReferencedDigests());
  if (!named.contains(unwanted)) blobs->Remove(unwanted);
  return absl::OkStatus();
}

void ClusterState::Reconcile() {
  if (const absl::Status status = scheduler.Reconcile(); !status.ok())
    Log().Error(status.message());
  changed.SignalAll();
}

}  // namespace muster
