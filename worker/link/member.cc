#include "worker/link/member.h"

#include <array>
#include <memory>
#include <new>
#include <utility>

#include "core/stopwatch.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/model_card.h"
#include "worker/engine/fused_engine.h"
#include "worker/engine/gloo_collective.h"
#include "worker/engine/safetensors.h"
#include "worker/engine/streamed_samples.h"
#include "worker/engine/torch_engine.h"
#include "worker/engine/torchscript_export.h"
#include "worker/link/job_config.h"
#include "worker/link/local_address.h"
#include "worker/link/outbox.h"
#include "worker/link/predict_share.h"
#include "worker/link/records.h"
#include "worker/link/split_reader.h"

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
    MUSTER_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, MakeEngine(config, finished));
    if (!plan_.weights().empty()) MUSTER_RETURN_IF_ERROR(LoadWeights(config, *engine));
    MUSTER_ASSIGN_OR_RETURN(const auto test, LoadHeldOut(plan_.test(), config.schema));
    seconds.set_prepare(stage_.Lap());

    if (plan_.kind() == v1::JOB_KIND_PREDICT) {
      MUSTER_RETURN_IF_ERROR(PredictShare(*engine, *test, *group_, context_.client, stop_, result));
      seconds.set_predict(stage_.Lap());
      return absl::OkStatus();
    }
    Scorer scorer(config.engine.model, config.schema.target.scale);
    if (config.fit) {
      MUSTER_ASSIGN_OR_RETURN(const Tensors weights,
                              Train(config, *config.fit, *engine, scorer, finished));
      MUSTER_RETURN_IF_ERROR(Export(config, weights, result));
      seconds.set_export_(stage_.Lap());
    }
    if (test == nullptr) return absl::OkStatus();
    MUSTER_ASSIGN_OR_RETURN(const Scores scores, scorer.Score(*engine, *test, *group_, stop_));
    *finished.mutable_test() = ToMessage(scores, config.schema.target);
    *result.mutable_test() = ToMessage(scores.ledger);
    seconds.set_test(stage_.Lap());
    return absl::OkStatus();
  }

  // Returns the weights that the engine is left with.
  absl::StatusOr<Tensors> Train(const JobConfig& config, const FitConfig& fit, Engine& engine,
                                Scorer& scorer, v1::Finished& finished) {
    v1::StageSeconds& seconds = *finished.mutable_seconds();
    MUSTER_ASSIGN_OR_RETURN(const auto train, LoadTraining(config.schema, fit));
    MUSTER_ASSIGN_OR_RETURN(const auto validation, LoadHeldOut(plan_.validation(), config.schema));
    std::array<double, 1> barrier{};  // So that no member counts another's loading as training.
    MUSTER_RETURN_IF_ERROR(group_->Sum(barrier));
    seconds.set_prepare(seconds.prepare() + stage_.Lap());

    Trainer trainer(fit, {engine, *group_, *train, validation.get(), scorer, *this, stop_});
    MUSTER_ASSIGN_OR_RETURN(FitResult result, trainer.Fit());
    seconds.set_fit(result.fit_seconds);
    finished.set_data_wait_seconds(result.wait_seconds);
    if (result.best_epoch) finished.set_best_epoch(*result.best_epoch);
    if (result.validation) {
      seconds.set_validate(result.validate_seconds);
      *finished.mutable_validation() = ToMessage(*result.validation, config.schema.target);
    }
    stage_.Lap();
    return std::move(result.weights);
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

  // Also notes in `finished` what the job runs on.
  absl::StatusOr<std::unique_ptr<Engine>> MakeEngine(const JobConfig& config,
                                                     v1::Finished& finished) {
    finished.set_engine(plan_.spec().resources().engine());
    finished.set_device(config.engine.device);
    finished.set_workers(assignment_.size());
    finished.set_threads(config.engine.threads);
    if (!config.fused) return MakeTorchEngine(config.engine);
    const Kernels& kernels = SupportedKernels().front();
    finished.set_kernels(kernels.name);
    return MakeFusedEngine(config.engine, kernels);
  }

  absl::Status LoadWeights(const JobConfig& config, Engine& engine) const {
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, reader_.Blob(plan_.weights()));
    Tensors weights = ZeroTensors(config.engine.model);
    MUSTER_RETURN_IF_ERROR(ReadSafetensors(bytes, weights));
    return engine.Import(Slot::kWeights, weights);
  }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const Schema& schema,
                                                        const FitConfig& fit) {
    MUSTER_ASSIGN_OR_RETURN(
        Runs runs, reader_.Open(plan_.train(), schema, SupervisionOf(plan_, /*training=*/true)));
    if (!fit.by_lanes) return Load(plan_.train(), std::move(runs), {0, fit.plan.samples()});
    return Decorated(
        StreamByLanes(std::move(runs), {.seed = fit.seed,
                                        .passes = fit.plan.PassOf(fit.plan.steps() - 1) + 1,
                                        .rank = group_->rank(),
                                        .size = group_->size()}));
  }

  // Null for a split that the job does not have.
  absl::StatusOr<std::unique_ptr<Samples>> LoadHeldOut(const v1::Split& split,
                                                       const Schema& schema) {
    if (split.dataset().empty()) return nullptr;
    MUSTER_ASSIGN_OR_RETURN(Runs runs,
                            reader_.Open(split, schema, SupervisionOf(plan_, /*training=*/false)));
    return Load(split, std::move(runs), ShareOf(split.ledger().count(), *group_));
  }

  absl::StatusOr<std::unique_ptr<Samples>> Load(const v1::Split& split, Runs runs, Range share) {
    if (split.streamed()) return Decorated(StreamInOrder(std::move(runs), share));
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Samples> samples, RowSamples::Load(runs, share));
    return Decorated(std::move(samples));
  }

  std::unique_ptr<Samples> Decorated(std::unique_ptr<Samples> samples) const {
    return context_.options.decorate ? context_.options.decorate(std::move(samples))
                                     : std::move(samples);
  }

  // Every member names its weights, so that the coordinator can compare them. Rank 0 sends the
  // files.
  absl::Status Export(const JobConfig& config, const Tensors& weights, v1::MemberResult& result) {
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
    MUSTER_ASSIGN_OR_RETURN(const std::string script,
                            ToTorchScript(config.schema, config.engine.model, weights));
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
