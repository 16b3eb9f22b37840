#pragma once

#include <optional>

#include "core/base/stopwatch.h"
#include "engine/train/step_timer.h"
#include "worker/job/member_context.h"
#include "worker/job/task.h"
#include "worker/link/outbox.h"
#include "worker/meters/job_meter.h"

namespace muster {

// One member's training, across generations: where its state comes from, and what the coordinator
// gets of it. It borrows all that it is given.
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

  // A member that has just taken its seat has none, and is never the source of the others'.
  bool holds_state() const { return holds_state_; }
  const FitProgress& progress() const { return trainer_.progress(); }

  // Copies the state, and sends it in the background.
  absl::Status Checkpoint();

 private:
  absl::Status SyncState(const Task::Peers& peers, const v1::Seat& seat);
  absl::Status BeginAttempt(const Task::Peers& peers, const v1::Seat& seat);
  absl::Status HandOver(Collective& group, int source, bool behind);
  void ReportRegroup();
  // Tells the coordinator what a step takes, once that is known.
  void Time(StepTimer& timer);
  // Grows with each step and each epoch's record.
  int64_t Position() const { return 1 + progress().step + progress().epochs; }

  absl::Status CheckpointIfDue();

  void OnStep(const StepRecord& record) override;
  void OnValidating(bool validating) override;
  void OnEpoch(const EpochRecord& record) override;
  absl::Status BetweenSteps() override;

  const MemberContext& context_;
  const v1::Seat& seat_;
  const v1::JobPlan& plan_;
  const Samples& train_;
  Outbox& outbox_;
  JobMeter& meter_;
  double waited_ = 0;  // For data, as far as the worker's totals have it.
  Trainer trainer_;
  bool couples_rows_;
  bool holds_state_ = false;

  // Of the present generation.
  Collective* group_ = nullptr;
  std::stop_token stop_;
  bool leads_ = false;
  int generation_ = 0;
  std::optional<v1::Settled> unreported_regroup_;
  std::optional<StepTimer> timer_;

  std::optional<Stopwatch> since_step_;
  Stopwatch since_checkpoint_;
  int64_t checkpoint_step_ = 0;      // When one was last due.
  int64_t checkpoint_position_ = 0;  // Of the last that this member sent.
  bool posted_epoch_ = false;
};

}  // namespace muster
