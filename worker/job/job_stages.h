#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "muster/v1/worker_service.pb.h"
#include "worker/job/member_context.h"
#include "worker/job/training.h"
#include "worker/link/outbox.h"
#include "worker/meters/job_meter.h"
#include "worker/task/task.h"

namespace muster {

// One member's work on a job: it loads the model and the data, and then fits, validates, exports,
// tests or predicts. It knows nothing of how groups form; member.cc does that. It borrows all that
// it is given, and only the member's thread may call it.
class JobStages {
 public:
  JobStages(const MemberContext& context, const v1::Assignment& assignment,
            const SplitReader& reader, Outbox& outbox, JobMeter& meter)
      : context_(context),
        seat_(assignment.seat()),
        plan_(assignment.plan()),
        device_name_(assignment.device()),
        reader_(reader),
        outbox_(outbox),
        meter_(meter) {}

  // Loads the model and the data. Call it once, before Run.
  absl::Status Load();

  // Adds the time of joining the first group to the prepare stage.
  void AddPrepareSeconds(double seconds) { prepare_seconds_ += seconds; }

  // Takes the job to its end with one generation. If that fails, a later generation goes on from
  // the last whole step.
  absl::StatusOr<v1::MemberResult> Run(const Task::Peers& peers, const v1::Seat& seat);

  // Whether there is a state of training that a checkpoint could save.
  bool holds_state() const { return training_ != nullptr && training_->holds_state(); }
  // Copies the state of training, and sends it in the background.
  absl::Status Checkpoint() { return training_->Checkpoint(); }

  // Returns null if the job runs on the CPU.
  Device* device() const { return config_.engine.device.get(); }

 private:
  void Notify(const std::string& notice);
  // Returns null for a split that the job does not have.
  absl::StatusOr<std::unique_ptr<Task::HeldOut>> LoadHeldOut(const v1::Split& split,
                                                             v1::Stage stage);

  absl::Status Train(const Task::Peers& peers, const v1::Seat& seat, v1::MemberResult& result);
  absl::Status Test(const Task::Peers& peers, v1::MemberResult& result);
  // For a built-in model of a table that has held-out rows in memory.
  absl::Status MeasureImportances(v1::Finished& finished) const;
  // Sends this member's share of the predictions to the coordinator, in parts. `result` gets their
  // digests, and the ledger of the whole group.
  absl::Status Predict(const Task::Peers& peers, v1::MemberResult& result);
  // Every member gives the digest of its weights, so that the coordinator can compare them. Rank 0
  // also uploads the model's files.
  absl::Status Export(const Task::Peers& peers, const Tensors& weights, v1::MemberResult& result);

  const MemberContext& context_;
  const v1::Seat& seat_;
  const v1::JobPlan& plan_;
  const std::string& device_name_;
  const SplitReader& reader_;
  Outbox& outbox_;
  JobMeter& meter_;
  JobConfig config_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<Samples> train_;
  std::unique_ptr<Task::HeldOut> validation_;
  std::unique_ptr<Task::HeldOut> test_;
  std::unique_ptr<Training> training_;  // Null unless the job trains.
  double prepare_seconds_ = 0;
};

}  // namespace muster
