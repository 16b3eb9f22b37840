#include "worker/job/job_stages.h"

#include <array>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"
#include "engine/api/safetensors.h"
#include "engine/fused/kernels/kernels.h"
#include "worker/job/records.h"
#include "worker/job/state_codec.h"

namespace muster {

void JobStages::Notify(const std::string& notice) {
  context_.log.Warning(notice);
  v1::ReportRequest report;
  report.set_notice(notice);
  if (training_ != nullptr) return outbox_.Post(report);  // No step may wait for it.
  context_.Report(seat_, report, reader_.stop).IgnoreError();
}

absl::Status JobStages::Load() {
  const Stopwatch loading;
  MUSTER_ASSIGN_OR_RETURN(config_, ConfigureJob(plan_, device_name_, context_.options));
  config_.engine.notify = [this](const std::string& notice) { Notify(notice); };
  if (config_.fit && config_.fit->schedule.type == ScheduleConfig::Type::kTable) {
    MUSTER_ASSIGN_OR_RETURN(const std::string table,
                            reader_.Blob(plan_.spec().train().scheduler().table()));
    MUSTER_RETURN_IF_ERROR(SetTableOfRates(table, config_.fit->schedule));
  }
  if (config_.fit && device() != nullptr && context_.options.graphs && !device()->captures()) {
    Notify("a worker's device failed its check of graphs, so its steps are slower; see its log");
  }
  MUSTER_ASSIGN_OR_RETURN(task_,
                          Task::For({plan_, config_, reader_, context_.options.hooks.decorate}));
  if (!plan_.weights().empty()) MUSTER_RETURN_IF_ERROR(LoadWeights());
  const bool predicts = plan_.kind() == v1::JOB_KIND_PREDICT;
  MUSTER_ASSIGN_OR_RETURN(test_,
                          LoadHeldOut(plan_.test(), predicts ? v1::STAGE_PREDICT : v1::STAGE_TEST));
  if (config_.fit) {
    MUSTER_ASSIGN_OR_RETURN(train_, task_->LoadTraining(*config_.fit));
    MUSTER_ASSIGN_OR_RETURN(validation_, LoadHeldOut(plan_.validation(), v1::STAGE_VALIDATE));
    training_ = std::make_unique<Training>(
        context_, seat_, plan_, *config_.fit,
        Training::Parts{*task_, *train_, validation_ ? &validation_->samples() : nullptr, outbox_,
                        meter_});
  }
  prepare_seconds_ = loading.Seconds();
  return absl::OkStatus();
}

absl::Status JobStages::LoadWeights() const {
  Engine& engine = task_->engine();
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes, reader_.Blob(plan_.weights()));
  MUSTER_ASSIGN_OR_RETURN(Tensors weights, engine.Export(Slot::kWeights));
  MUSTER_RETURN_IF_ERROR(ReadWeights(bytes, plan_.spec().model(), weights));
  return engine.Import(Slot::kWeights, weights);
}

absl::StatusOr<std::unique_ptr<Task::HeldOut>> JobStages::LoadHeldOut(const v1::Split& split,
                                                                      v1::Stage stage) {
  if (split.dataset().empty()) return nullptr;
  MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Task::HeldOut> held_out, task_->LoadHeldOut(split));
  meter_.LogBatches(held_out->samples(), stage);
  return held_out;
}

absl::StatusOr<v1::MemberResult> JobStages::Run(const Task::Peers& peers, const v1::Seat& seat) {
  v1::MemberResult result;
  v1::Finished& finished = *result.mutable_finished();
  v1::StageSeconds& seconds = *finished.mutable_seconds();
  finished.set_engine(NameOf(config_.engine.backend));
  finished.set_device(device_name_);
  finished.set_workers(peers.group.size());
  finished.set_threads(config_.engine.threads);
  if (config_.engine.backend == Backend::kFused)
    finished.set_kernels(SupportedKernels().front().name);
  seconds.set_prepare(prepare_seconds_);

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
  meter_.PostFinal();
  MUSTER_RETURN_IF_ERROR(outbox_.Flush(peers.stop));
  // The last checkpoint has been on its way since training ended.
  if (training_ != nullptr) seconds.set_export_(seconds.export_() + clock.Lap());
  return result;
}

absl::Status JobStages::Train(const Task::Peers& peers, const v1::Seat& seat,
                              v1::MemberResult& result) {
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
  // A final checkpoint lets the job be extended later.
  if (peers.group.rank() == 0) MUSTER_RETURN_IF_ERROR(training_->Checkpoint());
  const double copying = clock.Lap();
  if (fitted.validation) {
    const JobMeter::InStage stage(meter_, v1::STAGE_VALIDATE);
    MUSTER_ASSIGN_OR_RETURN(const Scores scores, validation_->Complete(*fitted.validation, peers));
    seconds.set_validate(progress.validate_seconds + clock.Lap());
    *finished.mutable_validation() = ToMessage(scores, task_->schema().target());
    if (peers.group.rank() == 0) validation_->Preview(scores, v1::STAGE_VALIDATE, result);
  }
  meter_.PostFinal();
  MUSTER_RETURN_IF_ERROR(Export(peers, fitted.weights, result));
  seconds.set_export_(copying + clock.Lap());
  return absl::OkStatus();
}

absl::Status JobStages::Test(const Task::Peers& peers, v1::MemberResult& result) {
  const JobMeter::InStage stage(meter_, v1::STAGE_TEST);
  MUSTER_ASSIGN_OR_RETURN(Scores scores, task_->validator().Score(task_->engine(), test_->samples(),
                                                                  peers.group, peers.stop));
  MUSTER_ASSIGN_OR_RETURN(scores, test_->Complete(std::move(scores), peers));
  *result.mutable_finished()->mutable_test() = ToMessage(scores, task_->schema().target());
  *result.mutable_test() = ToMessage(scores.ledger);
  if (peers.group.rank() == 0) test_->Preview(scores, v1::STAGE_TEST, result);
  return absl::OkStatus();
}

absl::Status JobStages::Predict(const Task::Peers& peers, v1::MemberResult& result) {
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

absl::Status JobStages::Export(const Task::Peers& peers, const Tensors& weights,
                               v1::MemberResult& result) {
  std::string safetensors = ToSafetensors(weights);
  const std::string digest = Digest(safetensors);
  result.mutable_finished()->set_weights_sha256(digest);
  if (peers.group.rank() != 0) return absl::OkStatus();

  const auto send = [&](std::string_view name, std::string_view bytes) {
    v1::Artifact& artifact = *result.add_artifacts();
    artifact.set_name(name);
    // If the coordinator has no room for the model, wait rather than lose it. The coordinator tells
    // the user.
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
  MUSTER_ASSIGN_OR_RETURN(const std::string script, task_->model().Export(weights));
  return script.empty() ? absl::OkStatus() : send(kScriptFile, script);
}

}  // namespace muster
