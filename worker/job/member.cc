#include "worker/job/member.h"

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "core/base/device_names.h"
#include "core/base/stopwatch.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"
#include "engine/api/safetensors.h"
#include "worker/job/generation.h"
#include "worker/job/records.h"
#include "worker/job/state_codec.h"
#include "worker/job/training.h"
#include "worker/job/device_probe.h"

namespace muster {
namespace {

// A coordinator that restarts forgets the results that it has not acted on.
constexpr absl::Duration kResultInterval = absl::Seconds(1);

class Member {
 public:
  Member(const MemberContext& context, const v1::Assignment& first)
      : context_(context),
        seat_(first.seat()),
        plan_(first.plan()),
        device_(first.device()),
        end_(context.orders.end()),
        reader_{*context.client, context.cache, end_, std::max(1, first.size())},
        outbox_([this](v1::ReportRequest report, const std::stop_token& stop) {
          return context_.Report(seat_, std::move(report), stop);
        }),
        meter_(context.usage, outbox_,
               {.on_gpu = IsAccelerator(device_),
                .every_n_steps = plan_.spec().log().every_n_steps(),
                .idle = !context.options.hooks.measures}) {}

  absl::Status Run() {
    absl::Status status;
    try {
      status = Serve();
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the job does not fit in memory");
    }
    if (end_.stop_requested()) return absl::OkStatus();
    context_.log.Warning(absl::StrCat("failed: ", status.message()));
    meter_.Conclude();
    outbox_.Flush(end_).IgnoreError();
    // A device that has failed is a lost worker, and not the job's fault.
    if (config_.device != nullptr && absl::IsInternal(status)) {
      group_.reset();
      if (!config_.device->Tidy()) return At("the device has failed", status);
    }
    v1::ReportRequest last;
    last.set_error(status.message());
    const absl::Status sent = context_.Report(seat_, last, end_);
    // The coordinator may end the job, and so the seat, before the report returns.
    return end_.stop_requested() || absl::IsAborted(sent) ? absl::OkStatus() : sent;
  }

 private:
  // Returns when the seat ends, or with an error of the job's own.
  absl::Status Serve() {
    if (device_.empty()) return Try();
    MUSTER_RETURN_IF_ERROR(Load());
    context_.orders.Tell([](v1::HeartbeatRequest& heartbeat) { heartbeat.set_ready(true); });
    while (const std::optional<Orders::Order> order = context_.orders.Next()) {
      const absl::Status status = order->seat.save() ? Save(*order) : Play(*order);
      // A step that was not finite counts even so, and later ones may have followed it on a device.
      if (status.ok() || (order->stop.stop_requested() && !absl::IsOutOfRange(status))) continue;
      if (!absl::IsUnavailable(status) && !absl::IsAborted(status)) return status;
      context_.log.Info(absl::StrCat("waiting for a new group: ", status.message()));
      group_.reset();  // Lets peers that wait for this member know too.
      context_.orders.Tell([&](v1::HeartbeatRequest& heartbeat) {
        if (SameSeat(heartbeat.seat(), order->seat)) heartbeat.set_broken(status.message());
      });
    }
    return absl::OkStatus();
  }

  // The seat lasts only for this.
  absl::Status Try() {
    v1::ReportRequest report;
    MUSTER_ASSIGN_OR_RETURN(*report.mutable_tried(), ProbeDevices(context_, plan_, reader_));
    while (const std::optional<Orders::Order> order = context_.orders.Next()) {
      (order->seat.save() ? Save(*order) : Repeat(*order, report)).IgnoreError();
    }
    return absl::OkStatus();
  }

  void Tell(const std::string& notice) {
    context_.log.Warning(notice);
    v1::ReportRequest report;
    report.set_notice(notice);
    if (training_ != nullptr) return outbox_.Post(report);  // No step may wait for it.
    context_.Report(seat_, report, end_).IgnoreError();
  }

  absl::Status Load() {
    const Stopwatch loading;
    MUSTER_ASSIGN_OR_RETURN(config_, ConfigureJob(plan_, device_, context_.options));
    config_.notify = [this](const std::string& notice) { Tell(notice); };
    if (config_.fit && config_.device != nullptr && !config_.device->captures()) {
      Tell("a worker's device failed its check of graphs, so its steps are slower; see its log");
    }
    MUSTER_ASSIGN_OR_RETURN(task_,
                            Task::For({plan_, config_, reader_, context_.options.hooks.decorate}));
    if (!plan_.weights().empty()) MUSTER_RETURN_IF_ERROR(LoadWeights(task_->engine()));
    MUSTER_ASSIGN_OR_RETURN(test_, LoadHeldOut(plan_.test(), LastStage()));
    if (config_.fit) {
      MUSTER_ASSIGN_OR_RETURN(train_, task_->LoadTraining(*config_.fit));
      MUSTER_ASSIGN_OR_RETURN(validation_, LoadHeldOut(plan_.validation(), v1::STAGE_VALIDATE));
      training_ = std::make_unique<Training>(
          context_, seat_, plan_, *config_.fit,
          Training::Parts{*task_, *train_, validation_ ? &validation_->samples() : nullptr, outbox_,
                          meter_});
    }
    load_seconds_ = loading.Seconds();
    return absl::OkStatus();
  }

  absl::Status LoadWeights(Engine& engine) const {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, reader_.Blob(plan_.weights()));
    MUSTER_ASSIGN_OR_RETURN(Tensors weights, engine.Export(Slot::kWeights));
    MUSTER_RETURN_IF_ERROR(ReadWeights(bytes, weights));
    return engine.Import(Slot::kWeights, weights);
  }

  // Null for a split that the job does not have.
  absl::StatusOr<std::unique_ptr<Task::HeldOut>> LoadHeldOut(const v1::Split& split,
                                                             v1::Stage stage) {
    if (split.dataset().empty()) return nullptr;
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Task::HeldOut> held_out, task_->LoadHeldOut(split));
    meter_.LogBatches(held_out->samples(), stage);
    return held_out;
  }

  v1::Stage LastStage() const {
    return plan_.kind() == v1::JOB_KIND_PREDICT ? v1::STAGE_PREDICT : v1::STAGE_TEST;
  }

  absl::Status Save(const Orders::Order& order) {
    group_.reset();  // A sum that is left on the device would hold the copy up.
    context_.orders.Tell([](v1::HeartbeatRequest& heartbeat) { heartbeat.set_saving(true); });
    v1::ReportRequest report;
    report.set_saved(training_ != nullptr && training_->holds_state());
    if (report.saved()) {
      MUSTER_RETURN_IF_ERROR(training_->Checkpoint());
      meter_.Post();
      MUSTER_RETURN_IF_ERROR(outbox_.Flush(order.stop));
    }
    return Repeat(order, report);
  }

  absl::Status Play(const Orders::Order& order) {
    if (order.seat.generation() == 0) {  // The job may be about to stop.
      meter_.Post();
      return outbox_.Flush(order.stop);
    }
    group_.reset();
    const int before = std::exchange(played_, order.seat.generation());
    if (order.seat.generation() <= before) {
      return absl::AbortedError("it had already left the group");
    }
    context_.log.Info(absl::StrCat("taking part as rank ", order.rank, " of ", order.size));
    const Stopwatch joining;
    MUSTER_ASSIGN_OR_RETURN(group_, JoinGeneration(context_, order, config_.device.get()));
    if (before == 0) load_seconds_ += joining.Seconds();
    context_.AtTestPoint("regroup");
    v1::ReportRequest report;
    MUSTER_RETURN_IF_ERROR(Work({*group_, order.stop}, order.seat, *report.mutable_result()));
    context_.AtTestPoint("result");
    return Repeat(order, report);
  }

  absl::Status Repeat(const Orders::Order& order, const v1::ReportRequest& report) const {
    for (bool more = true; more; more = Pause(kResultInterval, order.stop)) {
      const absl::Status status = context_.Report(order.seat, report, order.stop);
      if (!absl::IsAborted(status)) MUSTER_RETURN_IF_ERROR(status);
    }
    return absl::OkStatus();
  }

  absl::Status Work(const Task::Peers& peers, const v1::Seat& seat, v1::MemberResult& result) {
    v1::Finished& finished = *result.mutable_finished();
    v1::StageSeconds& seconds = *finished.mutable_seconds();
    finished.set_engine(EngineOf(plan_.spec(), device_));
    finished.set_device(device_);
    finished.set_workers(peers.group.size());
    finished.set_threads(config_.threads);
    if (config_.kernels != nullptr) finished.set_kernels(config_.kernels->name);
    seconds.set_prepare(load_seconds_);

    if (training_ != nullptr) {
      MUSTER_RETURN_IF_ERROR(Train(peers, seat, result));
    } else if (peers.group.rank() == 0) {
      v1::ReportRequest report;
      report.mutable_settled()->set_generation(seat.generation());
      MUSTER_RETURN_IF_ERROR(context_.Report(seat, report, peers.stop));
    }
    Stopwatch clock;
    if (plan_.kind() == v1::JOB_KIND_PREDICT) {
      MUSTER_RETURN_IF_ERROR(Predict(peers, result));
      seconds.set_predict(clock.Lap());
    } else if (test_ != nullptr) {
      MUSTER_RETURN_IF_ERROR(Test(peers, result));
      seconds.set_test(clock.Lap());
    }
    meter_.Conclude();
    MUSTER_RETURN_IF_ERROR(outbox_.Flush(peers.stop));
    // The last checkpoint has been on its way since training ended.
    if (training_ != nullptr) seconds.set_export_(seconds.export_() + clock.Lap());
    return absl::OkStatus();
  }

  absl::Status Test(const Task::Peers& peers, v1::MemberResult& result) {
    const JobMeter::InStage stage(meter_, v1::STAGE_TEST);
    MUSTER_ASSIGN_OR_RETURN(
        Scores scores,
        task_->validator().Score(task_->engine(), test_->samples(), peers.group, peers.stop));
    MUSTER_ASSIGN_OR_RETURN(scores, test_->Complete(std::move(scores), peers));
    *result.mutable_finished()->mutable_test() = ToMessage(scores, task_->schema().target());
    *result.mutable_test() = ToMessage(scores.ledger);
    if (peers.group.rank() == 0) test_->Preview(scores, v1::STAGE_TEST, result);
    return absl::OkStatus();
  }

  absl::Status Train(const Task::Peers& peers, const v1::Seat& seat, v1::MemberResult& result) {
    MUSTER_ASSIGN_OR_RETURN(const FitResult fitted, training_->Fit(peers, seat));
    const FitProgress& progress = training_->progress();
    v1::Finished& finished = *result.mutable_finished();
    v1::StageSeconds& seconds = *finished.mutable_seconds();
    finished.set_epochs(progress.epochs);
    *result.mutable_final_pass() = ToMessage(progress.pass);
    seconds.set_fit(progress.fit_seconds);
    finished.set_data_wait_seconds(train_->waited());
    if (progress.kept_epoch() > 0) finished.set_best_epoch(progress.kept_epoch());
    if (plan_.spec().train().on_nonfinite() == "skip") finished.set_skipped_steps(progress.skipped);
    Stopwatch clock;
    // So that the job can be extended.
    if (peers.group.rank() == 0) MUSTER_RETURN_IF_ERROR(training_->Checkpoint());
    const double copying = clock.Lap();
    if (fitted.validation) {
      const JobMeter::InStage stage(meter_, v1::STAGE_VALIDATE);
      MUSTER_ASSIGN_OR_RETURN(const Scores scores,
                              validation_->Complete(*fitted.validation, peers));
      seconds.set_validate(progress.validate_seconds + clock.Lap());
      *finished.mutable_validation() = ToMessage(scores, task_->schema().target());
      if (peers.group.rank() == 0) validation_->Preview(scores, v1::STAGE_VALIDATE, result);
    }
    meter_.Conclude();
    MUSTER_RETURN_IF_ERROR(Export(peers, fitted.weights, result));
    seconds.set_export_(copying + clock.Lap());
    return absl::OkStatus();
  }

  // Sends this member's share to the coordinator, in parts. `result` gets their digests, and the
  // ledger of the whole group.
  absl::Status Predict(const Task::Peers& peers, v1::MemberResult& result) {
    const JobMeter::InStage stage(meter_, v1::STAGE_PREDICT);
    const auto send = [&](const v1::Predictions& part) {
      MUSTER_ASSIGN_OR_RETURN(*result.add_predictions(),
                              context_.client->PutBlob(part.SerializeAsString(), peers.stop));
      return absl::OkStatus();
    };
    MUSTER_ASSIGN_OR_RETURN(const Ledger ledger, test_->Predict(send, peers));
    std::array<double, Ledger::kLimbs> limbs{};
    ledger.ToLimbs(std::span(limbs));
    MUSTER_RETURN_IF_ERROR(peers.group.Sum(limbs));
    *result.mutable_test() = ToMessage(Ledger::FromLimbs(std::span(limbs)));
    return absl::OkStatus();
  }

  // Every member names its weights, so that the coordinator can compare them. Rank 0 sends the
  // files.
  absl::Status Export(const Task::Peers& peers, const Tensors& weights, v1::MemberResult& result) {
    std::string safetensors = ToSafetensors(weights);
    const std::string digest = Digest(safetensors);
    result.mutable_finished()->set_weights_sha256(digest);
    if (peers.group.rank() != 0) return absl::OkStatus();

    const auto send = [&](std::string_view name, std::string_view bytes) {
      v1::Artifact& artifact = *result.add_artifacts();
      artifact.set_name(name);
      // The model is worth waiting for room. The coordinator tells the user that it has none.
      absl::StatusOr<std::string> stored;
      do {
        stored = context_.client->PutBlob(bytes, peers.stop);
      } while (absl::IsResourceExhausted(stored.status()) && Pause(absl::Seconds(2), peers.stop));
      MUSTER_ASSIGN_OR_RETURN(*artifact.mutable_digest(), std::move(stored));
      return absl::OkStatus();
    };
    MUSTER_RETURN_IF_ERROR(send(kWeightsFile, std::exchange(safetensors, {})));
    v1::TrainedModel model;
    *model.mutable_spec() = plan_.spec();
    *model.mutable_schema() = task_->schema();
    model.set_weights(digest);
    MUSTER_RETURN_IF_ERROR(send(kCardFile, ModelCard(seat_.job_id(), model)));
    for (const ProgramFile& program : ProgramsOf(plan_.spec().model())) {
      v1::Artifact& artifact = *result.add_artifacts();
      artifact.set_name(program.name);
      artifact.set_digest(program.digest);
    }
    MUSTER_ASSIGN_OR_RETURN(const std::string script, task_->Script(weights));
    return script.empty() ? absl::OkStatus() : send(kScriptFile, script);
  }

  const MemberContext& context_;
  const v1::Seat& seat_;
  const v1::JobPlan& plan_;
  const std::string& device_;
  std::stop_token end_;
  SplitReader reader_;
  Outbox outbox_;
  JobMeter meter_;
  JobConfig config_;
  std::unique_ptr<Task> task_;
  std::unique_ptr<Samples> train_;
  std::unique_ptr<Task::HeldOut> validation_;
  std::unique_ptr<Task::HeldOut> test_;
  std::unique_ptr<Training> training_;  // Null unless the job trains.
  double load_seconds_ = 0;
  int played_ = 0;  // The last generation.
  // Outlives the report of a result or an error, so that peers do not take that for a loss.
  std::unique_ptr<Collective> group_;
};

}  // namespace

absl::Status RunMember(const MemberContext& context, const v1::Assignment& first) {
  return Member(context, first).Run();
}

}  // namespace muster
