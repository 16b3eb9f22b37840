#include "client/submit/launch.h"

#include <cstdio>
#include <cstdlib>

#include "client/terminal/terminal.h"
#include "core/base/exit_codes.h"

namespace muster {

Launch::Launch(Private options)
    : options_(std::move(options)),
      on_interrupt_(std::in_place, [](int /*signal*/) { _Exit(kExitCancelled); }) {}

absl::Status Launch::Check(Submission& submission) {
  if (shared_ == nullptr) {
    MUSTER_ASSIGN_OR_RETURN(private_, PrivateCluster::Start(options_.verbose, options_.room));
  }
  return submission.Check(cluster());
}

absl::StatusOr<v1::SubmitJobResponse> Launch::Submit(Submission& submission, bool dry_run,
                                                     KeptColumns* kept) {
  const bool needs_workers = private_ != nullptr && !dry_run;
  // They load LibTorch while the data goes up.
  if (needs_workers)
    MUSTER_RETURN_IF_ERROR(submission.Locate(
        private_->StartWorkers(submission.spec().resources(), submission.trains())));
  MUSTER_RETURN_IF_ERROR(submission.SendData(cluster(), /*reuse=*/private_ == nullptr, kept));
  if (needs_workers) MUSTER_RETURN_IF_ERROR(private_->WaitForWorkers());
  return submission.Submit(cluster(), dry_run);
}

absl::StatusOr<v1::Job> Launch::Follow(const std::string& job_id, Viewing viewing, bool may_go_on) {
  on_interrupt_.reset();
  const OnInterrupt interrupt([&](int signal) {
    std::fputc('\n', stderr);
    if (private_ == nullptr && may_go_on) {
      Tell(absl::StrCat("job ", job_id, " goes on. Follow it with \"muster logs ", job_id,
                        " --follow\", or stop it with \"muster cancel ", job_id, "\"."));
      ExitBySignal(signal);
    }
    Tell("cancelling the job; press Ctrl-C again to quit at once");
    cluster().CancelJob(job_id).IgnoreError();
  });
  if (private_ != nullptr) viewing.rescue = Rescue::kInTemporaryFolder;
  return FollowJob(cluster(), job_id, viewing);
}

}  // namespace muster
