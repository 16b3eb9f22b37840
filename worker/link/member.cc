#include "worker/link/member.h"

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "core/stopwatch.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"
#include "worker/engine/gloo_collective.h"
#include "worker/engine/safetensors.h"
#include "worker/link/job_config.h"
#include "worker/link/local_address.h"
#include "worker/link/outbox.h"
#include "worker/link/records.h"
#include "worker/link/split_reader.h"
#include "worker/link/task.h"

namespace muster {
namespace {

// A lost peer is a symptom. This is the time that its cause gets to reach the coordinator first.
constexpr absl::Duration kBlameDelay = absl::Seconds(7);

// Addresses a request as coming from this member.
template <typename Request>
Request From(uint64_t token, const v1::Group& group, Request request = {}) {
  request.set_token(token);
  *request.mutable_group() = group;
  return request;
}

class CoordinatorRendezvous : public Rendezvous {
 public:
  CoordinatorRendezvous(const MemberContext& context, v1::Group group, std::stop_token stop)
      : client_(context.client),
        token_(context.token),
        group_(std::move(group)),
        stop_(std::move(stop)) {}

  absl::Status Set(const std::string& key, const std::string& value) override {
    auto request = From<v1::SetKeyRequest>(token_, group_);
    request.set_key(key);
    request.set_value(value);
    return client_.SetKey(request, stop_);
  }

  absl::StatusOr<std::string> Get(const std::string& key) override {
    auto request = From<v1::GetKeyRequest>(token_, group_);
    request.set_key(key);
    return client_.GetKey(request, stop_);
  }

 private:
  WorkerClient& client_;
  uint64_t token_;
  v1::Group group_;
  std::stop_token stop_;
};

class Member : public FitObserver {
 public:
  Member(const MemberContext& context, const v1::Assignment& assignment,
         const std::stop_token& stop)
      : context_(context),
        assignment_(assignment),
        plan_(assignment.plan()),
        stop_(stop),
        reader_{context.client, context.cache, stop, assignment.size()},
        outbox_(
            [this](v1::ReportRequest report) {
              return context_.client.Report(
                  From(context_.token, assignment_.group(), std::move(report)), stop_);
            },
            stop) {}

  absl::Status Run() {
    absl::Status status;
    v1::ReportRequest last;
    try {
      status = Work(*last.mutable_result());
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the job does not fit in memory");
    }
    if (absl::IsUnavailable(status)) {
      group_.reset();  // Lets peers that wait for this member fail too.
      Pause(kBlameDelay, stop_);
    }
    if (stop_.stop_requested()) return absl::OkStatus();
    if (!status.ok()) last.set_error(status.message());
    if (!status.ok() && !absl::IsAborted(status)) context_.log.Warning("failed: " + last.error());
    const absl::Status sent = outbox_.Close(std::move(last));
    // The coordinator may end the job, and so stop this member, before its last report returns.
    return stop_.stop_requested() || absl::IsAborted(sent) ? absl::OkStatus() : sent;
  }

  void OnStep(int64_t step, int64_t samples) override {
    context_.progress.step.store(step, std::memory_order_relaxed);
    context_.progress.steps_total.fetch_add(1, std::memory_order_relaxed);
    context_.progress.samples_total.fetch_add(samples, std::memory_order_relaxed);
  }

  absl::Status OnEpoch(EpochRecord record) override { return outbox_.Post(std::move(record)); }

 private:
  absl::Status Work(v1::MemberResult& result) {
    v1::Finished& finished = *result.mutable_finished();
    v1::StageSeconds& seconds = *finished.mutable_seconds();
    MUSTER_ASSIGN_OR_RETURN(const JobConfig config,
                            ConfigureJob(plan_, context_.options.device, context_.options.threads));
    MUSTER_ASSIGN_OR_RETURN(group_, JoinGroup());
    finished.set_engine(plan_.spec().resources().engine());
    finished.set_device(config.device);
    finished.set_workers(assignment_.size());
    finished.set_threads(config.threads);
    if (config.kernels != nullptr) finished.set_kernels(config.kernels->name);
    const auto make_task = plan_.schema().has_series() ? Task::ForSeries : Task::ForTable;
    MUSTER_ASSIGN_OR_RETURN(
        const std::unique_ptr<Task> task,
        make_task({plan_, config, reader_, *group_, context_.options.decorate, stop_}));
    if (!plan_.weights().empty()) MUSTER_RETURN_IF_ERROR(LoadWeights(task->engine()));
    MUSTER_ASSIGN_OR_RETURN(const auto test, LoadHeldOut(*task, plan_.test()));
    seconds.set_prepare(stage_.Lap());

    if (plan_.kind() == v1::JOB_KIND_PREDICT) {
      MUSTER_RETURN_IF_ERROR(Predict(*test, result));
      seconds.set_predict(stage_.Lap());
      return absl::OkStatus();
    }
    if (config.fit) {
      MUSTER_ASSIGN_OR_RETURN(const Tensors weights, Train(*task, *config.fit, result));
      MUSTER_RETURN_IF_ERROR(Export(*task, weights, result));
      seconds.set_export_(stage_.Lap());
    }
    if (test == nullptr) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(
        Scores scores, task->validator().Score(task->engine(), test->samples(), *group_, stop_));
    MUSTER_ASSIGN_OR_RETURN(scores, test->Complete(std::move(scores)));
    *finished.mutable_test() = ToMessage(scores, plan_.schema().target());
    *result.mutable_test() = ToMessage(scores.ledger);
    seconds.set_test(stage_.Lap());
    return absl::OkStatus();
  }

  // Returns the weights that the engine is left with.
  absl::StatusOr<Tensors> Train(Task& task, const FitConfig& fit, v1::MemberResult& result) {
    v1::Finished& finished = *result.mutable_finished();
    v1::StageSeconds& seconds = *finished.mutable_seconds();
    MUSTER_ASSIGN_OR_RETURN(const auto train, task.LoadTraining(fit));
    MUSTER_ASSIGN_OR_RETURN(const auto validation, LoadHeldOut(task, plan_.validation()));
    std::array<double, 1> barrier{};  // So that no member counts another's loading as training.
    MUSTER_RETURN_IF_ERROR(group_->Sum(barrier));
    seconds.set_prepare(seconds.prepare() + stage_.Lap());

    Trainer trainer(fit,
                    {task.engine(), *group_, *train, validation ? &validation->samples() : nullptr,
                     task.validator(), *this, stop_});
    MUSTER_ASSIGN_OR_RETURN(FitResult fitted, trainer.Fit());
    stage_.Lap();
    seconds.set_fit(fitted.fit_seconds);
    finished.set_data_wait_seconds(fitted.wait_seconds);
    if (fitted.best_epoch) finished.set_best_epoch(*fitted.best_epoch);
    if (fitted.validation) {
      MUSTER_ASSIGN_OR_RETURN(const Scores scores, validation->Complete(*fitted.validation));
      seconds.set_validate(fitted.validate_seconds + stage_.Lap());
      *finished.mutable_validation() = ToMessage(scores, plan_.schema().target());
    }
    return std::move(fitted.weights);
  }

  // Sends this member's share to the coordinator, in parts. `result` gets their digests, and the
  // ledger of the whole group.
  absl::Status Predict(Task::HeldOut& test, v1::MemberResult& result) {
    const auto send = [&](const v1::Predictions& part) {
      MUSTER_ASSIGN_OR_RETURN(*result.add_predictions(),
                              context_.client.PutBlob(part.SerializeAsString(), stop_));
      return absl::OkStatus();
    };
    MUSTER_ASSIGN_OR_RETURN(const Ledger ledger, test.Predict(send));
    std::array<double, Ledger::kLimbs> limbs{};
    ledger.ToLimbs(std::span(limbs));
    MUSTER_RETURN_IF_ERROR(group_->Sum(limbs));
    *result.mutable_test() = ToMessage(Ledger::FromLimbs(std::span(limbs)));
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Collective>> JoinGroup() {
    if (assignment_.size() == 1) return std::make_unique<SoloCollective>();
    MUSTER_ASSIGN_OR_RETURN(const std::string address,
                            LocalAddressTowards(context_.options.coordinator));
    return ConnectGloo({.rank = assignment_.rank(),
                        .size = assignment_.size(),
                        .address = address,
                        .rendezvous = std::make_shared<CoordinatorRendezvous>(
                            context_, assignment_.group(), stop_),
                        .stop = stop_});
  }

  absl::Status LoadWeights(Engine& engine) const {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, reader_.Blob(plan_.weights()));
    MUSTER_ASSIGN_OR_RETURN(Tensors weights, engine.Export(Slot::kWeights));
    MUSTER_RETURN_IF_ERROR(ReadSafetensors(bytes, weights));
    return engine.Import(Slot::kWeights, weights);
  }

  // Null for a split that the job does not have.
  static absl::StatusOr<std::unique_ptr<Task::HeldOut>> LoadHeldOut(Task& task,
                                                                    const v1::Split& split) {
    if (split.dataset().empty()) return nullptr;
    return task.LoadHeldOut(split);
  }

  // Every member names its weights, so that the coordinator can compare them. Rank 0 sends the
  // files.
  absl::Status Export(const Task& task, const Tensors& weights, v1::MemberResult& result) {
    const std::string safetensors = ToSafetensors(weights);
    const std::string digest = Digest(safetensors);
    result.mutable_finished()->set_weights_sha256(digest);
    if (assignment_.rank() != 0) return absl::OkStatus();

    const auto send = [&](std::string_view name, std::string_view bytes) {
      v1::Artifact& artifact = *result.add_artifacts();
      artifact.set_name(name);
      MUSTER_ASSIGN_OR_RETURN(*artifact.mutable_digest(), context_.client.PutBlob(bytes, stop_));
      return absl::OkStatus();
    };
    MUSTER_RETURN_IF_ERROR(send("model.safetensors", safetensors));
    v1::TrainedModel model;
    *model.mutable_spec() = plan_.spec();
    *model.mutable_schema() = plan_.schema();
    model.set_weights(digest);
    MUSTER_RETURN_IF_ERROR(send("model.json", ModelCard(assignment_.group().job_id(), model)));
    MUSTER_ASSIGN_OR_RETURN(const std::string script, task.Script(weights));
    return send("model.pt", script);
  }

  const MemberContext& context_;
  const v1::Assignment& assignment_;
  const v1::JobPlan& plan_;
  std::stop_token stop_;
  SplitReader reader_;
  Stopwatch stage_;
  // Outlives the report of an error, so that peers do not take it for a lost connection.
  std::unique_ptr<Collective> group_;
  Outbox outbox_;
};

}  // namespace

absl::Status RunMember(const MemberContext& context, const v1::Assignment& assignment,
                       const std::stop_token& stop) {
  return Member(context, assignment, stop).Run();
}

}  // namespace muster
