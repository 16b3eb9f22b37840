#include "worker/job/job_stages.h"

#include <array>
#include <utility>

#include "core/base/stopwatch.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "engine/api/safetensors.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/tables/importance.h"
#include "worker/job/job_blobs.h"
#include "worker/job/model_files.h"
#include "worker/job/records.h"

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
  if (config_.fit) config_.fit->exchange.notify = config_.engine.notify;
  MUSTER_RETURN_IF_ERROR(LoadTableOfRates(plan_, reader_, config_));
  if (config_.fit && device() != nullptr && context_.options.graphs && !device()->captures()) {
    Notify("a worker's device failed its check of graphs, so its steps are slower; see its log");
  }
  MUSTER_ASSIGN_OR_RETURN(task_,
                          Task::For({plan_, config_, reader_, context_.options.hooks.decorate}));
  MUSTER_RETURN_IF_ERROR(LoadFirstWeights(plan_, reader_, task_->engine()));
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
    if (peers.group.rank() == 0) validation_->Describe(scores, v1::STAGE_VALIDATE, result);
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
  if (peers.group.rank() == 0) test_->Describe(scores, v1::STAGE_TEST, result);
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
  if (peers.group.rank() != 0) {
    result.mutable_finished()->set_weights_sha256(Digest(ToSafetensors(weights)));
    return absl::OkStatus();
  }
  MUSTER_RETURN_IF_ERROR(MeasureImportances(*result.mutable_finished()));
  return ModelFiles{seat_.job_id(), plan_.spec(), *task_, weights}.Send(*context_.client,
                                                                        peers.stop, result);
}

absl::Status JobStages::MeasureImportances(v1::Finished& finished) const {
  const auto* network = dynamic_cast<const TableNetwork*>(&task_->model());
  Task::HeldOut* rows = validation_ != nullptr ? validation_.get() : test_.get();
  if (network == nullptr || rows == nullptr || !rows->samples().held()) return absl::OkStatus();
  const double trained = static_cast<double>(training_->progress().step) *
                         static_cast<double>(std::min(plan_.spec().train().batch_size(),
                                                      plan_.train().ledger().count()));
  const int64_t count =
      RowsForImportances(network->schema(), network->work_per_row(), trained, /*spare_work=*/1e8);
  if (count == 0) return absl::OkStatus();
  Importances importances;
  MUSTER_RETURN_IF_ERROR(
      AddImportances(*network, task_->engine(), rows->samples(), count, 1, importances));
  SetImportances(importances, finished);
  return absl::OkStatus();
}

}  // namespace muster
