#pragma once

#include <optional>

#include "core/base/stopwatch.h"
#include "engine/train/step_timer.h"
#include "worker/job/member_context.h"
#include "worker/link/outbox.h"
#include "worker/meters/job_meter.h"
#include "worker/task/task.h"

namespace muster {

// One member's training, across generations: where its state comes from, and the records and
// checkpoints that the coordinator gets. It owns the Trainer, and borrows all that it is given.
// Only the member's thread may call it.
class Training : private FitObserver {
 public:
  struct Parts {
    Task& task;
    Samples& train;
    Samples* validation;  // May be null.
    Outbox& outbox;
    JobMeter& meter;
  };

  Training(const MemberContext& context, const v1::Seat& seat, const v1::JobPlan& plan,
           const FitConfig& config, const Parts& parts);

  // Brings the members to one state, and trains to the job's end.
  absl::StatusOr<FitResult> Fit(const Task::Peers& peers, const v1::Seat& seat);

  // Whether this member has the job's state. One that has just taken its seat does not, and so
  // never sends its state to the others.
  bool holds_state() const { return holds_state_; }
  const FitProgress& progress() const { return trainer_.progress(); }

  // Copies the state, and sends it in the background.
  absl::Status Checkpoint();

 private:
  // Compares the members' positions, and brings all to the most advanced.
  absl::Status SyncState(const Task::Peers& peers, const v1::Seat& seat);
  // Asks the coordinator where to start when no member has state, and loads that checkpoint, if
  // any.
  absl::Status BeginAttempt(const Task::Peers& peers, const v1::Seat& seat);
  // Sends the state of the rank `source` to all. A member that is `behind` loads it.
  absl::Status BroadcastState(Collective& group, int source, bool behind);
  void ReportRegroup();
  // Tells the coordinator how long a step takes, once `timer` has seen enough steps.
  void ReportStepTime(StepTimer& timer);
  // How far training has come. It grows with each step and each epoch's record, and is never 0.
  int64_t Position() const { return 1 + progress().step + progress().epochs; }

  absl::Status CheckpointIfDue();
  // The step from which on the coordinator wants a checkpoint, or 0.
  int64_t AskedCheckpointStep() const;

  void OnStep(const StepRecord& record) override;
  void OnValidating(bool validating) override;
  void OnEpoch(const EpochRecord& record) override;
  absl::Status BetweenSteps() override;
  absl::Status WhileStarved() override;

  const MemberContext& context_;
  const v1::Seat& seat_;
  const v1::JobPlan& plan_;
  const Samples& train_;
  LiveSamples* live_;  // Null unless the source is live.
  Outbox& outbox_;
  JobMeter& meter_;
  double waited_ = 0;  // The seconds of waiting for data that the worker's totals include.
  Trainer trainer_;
  ExchangeConfig exchange_;
  bool couples_rows_;
  bool holds_state_ = false;

  // Fit sets the fields from `group_` to `timer_` anew for each generation.
  Collective* group_ = nullptr;
  std::stop_token stop_;
  bool leads_ = false;  // This member is rank 0.
  int generation_ = 0;
  std::optional<v1::Settled> unreported_regroup_;
  std::optional<StepTimer> timer_;

  std::optional<Stopwatch> since_step_;
  Stopwatch since_checkpoint_;
  int64_t checkpoint_step_ = 0;      // The step at which a checkpoint was last due.
  int64_t checkpoint_position_ = 0;  // The Position() of the last checkpoint sent or loaded.
  bool posted_epoch_ = false;
};

}  // namespace muster
