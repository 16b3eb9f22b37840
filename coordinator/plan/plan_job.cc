#include "coordinator/plan/plan_job.h"

#include <algorithm>
#include <optional>

#include "coordinator/series/prepare_series.h"
#include "coordinator/spec/column_rules.h"
#include "coordinator/spec/loss_rules.h"
#include "coordinator/spec/model_rules.h"
#include "coordinator/spec/saved_model_rules.h"
#include "coordinator/spec/series_rules.h"
#include "coordinator/spec/spec_rules.h"
#include "coordinator/spec/user_model_rules.h"
#include "coordinator/table/prepare_table.h"
#include "core/base/limits.h"
#include "core/base/wording.h"
#include "core/wire/digest.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"
#include "core/wire/search.h"
#include "core/wire/segments.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// Scoring takes another worker for each this many rows, or steps of forecasts' paths. Fewer would
// not repay the worker's start.
constexpr int64_t kRowsPerScoringWorker = 50'000;
constexpr int64_t kStepsPerScoringWorker = 250'000;

// The most workers that an evaluation or a prediction with `workers: auto` should have.
int32_t ScoringWorkers(const v1::JobPlan& plan) {
  const v1::ModelSpec& model = plan.spec().model();
  const int64_t samples = plan.test().ledger().count();
  const int64_t steps =
      model.context_length() + int64_t{model.prediction_length()} * std::max(1, model.paths());
  const int64_t more = plan.schema().has_series() ? samples * steps / kStepsPerScoringWorker
                                                  : samples / kRowsPerScoringWorker;
  return static_cast<int32_t>(std::min<int64_t>({kMaxWorkers, samples, 1 + more}));
}

absl::Status CheckKind(const v1::SubmitJobRequest& request) {
  const v1::JobKind kind = request.kind();
  if (kind == v1::JOB_KIND_UNSPECIFIED || !v1::JobKind_IsValid(kind)) {
    return absl::UnimplementedError("this coordinator trains, evaluates and predicts only");
  }
  if (kind != v1::JOB_KIND_EVALUATE && request.has_model() == (kind == v1::JOB_KIND_TRAIN)) {
    return Invalid("model: a prediction needs a trained model, and training takes none");
  }
  const v1::DataSpec& data = request.spec().data();
  if (kind == v1::JOB_KIND_TRAIN ||
      (request.has_model() ? data.test().has_dataset() : data.has_test())) {
    return absl::OkStatus();
  }
  return Invalid("data.test: is required: the dataset to apply the model to");
}

// Records in the schema the conventions that the model is trained under, so that later jobs keep to
// them.
void RecordModelConventions(v1::JobPlan& plan) {
  v1::Schema& schema = *plan.mutable_schema();
  if (IsUserModel(plan.spec())) schema.set_named_io(true);
  if (std::ranges::any_of(schema.features(), &v1::Feature::embedded)) {
    schema.set_sparse_embeddings(true);
  }
}

// The part of a plan that needs no data: its resolved spec, and the schema and weights of any model
// that it starts from.
absl::StatusOr<v1::JobPlan> ResolvePlan(const v1::SubmitJobRequest& request,
                                        const v1::JobPlan* saved) {
  MUSTER_RETURN_IF_ERROR(CheckKind(request));
  v1::JobPlan plan;
  plan.set_kind(request.kind());
  if (request.has_model()) {
    MUSTER_ASSIGN_OR_RETURN(*plan.mutable_spec(),
                            ResolveInferenceSpec(request.spec(), request.model()));
    *plan.mutable_schema() = request.model().schema();
    plan.set_weights(request.model().weights());
    if (request.spec().model().has_output()) {
      if (plan.kind() != v1::JOB_KIND_PREDICT)
        return Invalid("model.output: of a trained model, it can be set only for a prediction");
      if (!IsUserModel(plan.spec()))
        return Invalid("model.output: applies only to a model of your own");
      plan.mutable_schema()->set_output(request.spec().model().output());
      plan.mutable_schema()->set_raw_output(true);
    }
  } else if (request.has_init()) {
    MUSTER_ASSIGN_OR_RETURN(*plan.mutable_spec(),
                            ResolveFineTuneSpec(request.spec(), request.init()));
    *plan.mutable_schema() = request.init().schema();
    plan.set_weights(request.init().weights());
    if (saved == nullptr) RecordModelConventions(plan);
  } else if (request.spec().train().has_init_from()) {
    return Invalid("train.init_from: the request does not hold the model");
  } else if (saved != nullptr) {
    MUSTER_RETURN_IF_ERROR(ResolveResumed(request.spec(), *saved, plan));
  } else {
    MUSTER_ASSIGN_OR_RETURN(*plan.mutable_spec(), ResolveSpec(request.spec()));
  }
  if (request.has_model()) return plan;
  if (plan.spec().model().type() == kEnsembleType)
    return Invalid("model.type: only a search makes an ensemble");
  if (!plan.spec().has_search()) return plan;
  if (plan.kind() != v1::JOB_KIND_TRAIN)
    return Invalid("search: has no model until it has run; give its results folder");
  *plan.mutable_base()->mutable_train() = request.spec().train();
  if (request.spec().data().has_validation())
    plan.mutable_base()->mutable_data()->mutable_validation();
  return plan;
}

// A rate that suits other networks leaves `tabular` nearly untrained.
void NoteLowRate(const v1::JobPlan& plan, std::vector<std::string>& notices) {
  const v1::JobSpec& spec = plan.spec();
  const bool tabular = spec.model().type() == "tabular" || (IsAuto(spec) && !IsForecast(spec));
  if (!tabular || !plan.weights().empty()) return;
  double highest = spec.train().optimizer().lr();
  for (const v1::SearchRange& range : spec.search().ranges()) {
    if (range.key() != "train.optimizer.lr") continue;
    for (const auto* ends : {&range.log(), &range.uniform()}) {
      if (!ends->empty()) highest = std::max(highest, *ends->rbegin());
    }
    for (const auto& choice : range.choice()) {
      if (const Json rate = ToJson(choice); rate.is_number())
        highest = std::max(highest, rate.get<double>());
    }
  }
  if (highest >= 0.005) return;
  notices.push_back(absl::StrCat("train.optimizer.lr: at ", highest, ", ", spec.model().type(),
                                 " will learn very little. Its rates are about 100 times other "
                                 "networks'; try 0.1, or leave the key out."));
}

// A forecaster that is resumed has its checkpoint's length, where its job does not give one.
void KeepLength(const v1::TrainSpec& saved, v1::TrainSpec& given, v1::TrainSpec& resolved) {
  if (given.has_steps_per_epoch()) return;
  if (saved.has_steps_per_epoch()) resolved.set_steps_per_epoch(saved.steps_per_epoch());
  if (!given.has_epochs()) given.set_epochs(saved.epochs());
  resolved.set_epochs(given.epochs());
}

}  // namespace

absl::Status CompletePlan(const v1::TrainSpec& given, PreparedJob& job) {
  v1::JobPlan& plan = job.plan;
  v1::JobSpec& spec = *plan.mutable_spec();
  MUSTER_RETURN_IF_ERROR(FitLoss(plan));
  const std::unique_ptr<ModelRules> rules = RulesOf(spec);
  MUSTER_RETURN_IF_ERROR(rules->FitToSchema(plan));
  if (plan.kind() == v1::JOB_KIND_TRAIN && !given.has_epochs() && !given.has_steps_per_epoch() &&
      spec.data().repeat()) {
    rules->FitLength(plan.train().ledger().count(), *spec.mutable_train());
  }
  if (IsAuto(spec)) return absl::OkStatus();  // Each trial has its own steps.
  if (plan.kind() == v1::JOB_KIND_TRAIN) return CheckSteps(plan, job.notices);
  if (plan.weights().empty()) {
    job.notices.emplace_back("the model is untrained: these scores are of its first weights");
  }
  if (!spec.resources().has_workers()) {
    v1::WorkerRange& workers = *spec.mutable_resources()->mutable_workers();
    workers.set_min(1);
    workers.set_max(ScoringWorkers(plan));
  }
  plan.clear_train();
  plan.clear_validation();
  return absl::OkStatus();
}

absl::Status CheckSteps(const v1::JobPlan& plan, std::vector<std::string>& notices) {
  const v1::TrainSpec& train = plan.spec().train();
  const StepPlan steps = StepsOf(plan);
  if (!steps.live() && !plan.spec().data().repeat() && train.has_steps_per_epoch()) {
    const int64_t pass = steps.steps_per_pass();
    const int64_t fills = (pass + train.steps_per_epoch() - 1) / train.steps_per_epoch();
    if (train.epochs() > fills) {
      return Invalid("train.epochs: asks for ", train.epochs(), " epochs of ",
                     Count(train.steps_per_epoch(), "step"),
                     ", but with data.repeat: false there is one pass of ", Count(pass, "step"),
                     ", which fills ", fills, ". Set data.repeat: true, or train.epochs: ", fills,
                     ".");
    }
    if (steps.steps() == pass && pass % train.steps_per_epoch() != 0) {
      notices.push_back(absl::StrCat("the one pass of data.repeat: false ends after ",
                                     Count(pass, "step"), ", so the last epoch has only ",
                                     pass % train.steps_per_epoch()));
    }
  }
  if (train.exchange().warmup() >= static_cast<double>(steps.planned_steps())) {
    notices.push_back(absl::StrCat("train.exchange.warmup covers all of the job's ",
                                   Count(steps.planned_steps(), "step"),
                                   ", so none is compressed"));
  }
  const v1::SchedulerSpec& scheduler = train.scheduler();
  if (const int64_t ticks =
          scheduler.per() == "step" ? steps.planned_steps() : steps.planned_epochs();
      scheduler.has_table() && scheduler.ticks() < ticks) {
    return Invalid("train.scheduler: its PyTorch scheduler was read for ",
                   Count(scheduler.ticks(), scheduler.per()), ", and the job has ", ticks,
                   ". Resume it in Python, with scheduler=.");
  }
  if (scheduler.warmup() >= static_cast<double>(steps.planned_steps())) {
    notices.push_back(absl::StrCat("the job's ", Count(steps.planned_steps(), "step"),
                                   " end within its warm-up"));
  }
  if (!steps.live() && steps.steps() < steps.steps_per_pass()) {
    notices.push_back(absl::StrCat("the job ends before its first pass does, and sees ",
                                   steps.SamplesBefore(steps.steps()), " of the ", steps.samples(),
                                   " samples"));
  }
  if (train.has_max_steps() && steps.planned_steps() < train.max_steps()) {
    notices.push_back(absl::StrCat("the job's epochs end after ",
                                   Count(steps.planned_steps(), "step"),
                                   ", short of train.max_steps; raise train.epochs to reach it"));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::CheckJobResponse> CheckJob(const v1::CheckJobRequest& request) {
  const std::vector<std::string> columns(request.columns().begin(), request.columns().end());
  v1::CheckJobResponse response;
  if (request.has_model()) {
    MUSTER_RETURN_IF_ERROR(ResolveInferenceSpec(request.spec(), request.model()).status());
    return response;
  }
  MUSTER_ASSIGN_OR_RETURN(const v1::JobSpec spec,
                          request.has_init() ? ResolveFineTuneSpec(request.spec(), request.init())
                                             : ResolveSpec(request.spec()));
  if (spec.data().has_task()) response.set_task(spec.data().task());
  if (columns.empty()) return response;
  MUSTER_RETURN_IF_ERROR(CheckInputColumns(spec.model(), columns));
  const auto select = IsForecast(spec) ? SelectAttributes : SelectFeatures;
  MUSTER_ASSIGN_OR_RETURN(const auto features, select(spec.data(), columns));
  response.mutable_features()->Assign(features.begin(), features.end());
  return response;
}

absl::Status BeginFeed(const v1::SubmitJobRequest& request, v1::Feed feed,
                       const PrepareRequest& store, PreparedJob& job) {
  const v1::JobPlan& plan = job.plan;
  SegmentOffer offer{
      .dataset = plan.train().dataset(), .ends = !request.first_is_part(), .split = plan.train()};
  MUSTER_ASSIGN_OR_RETURN(const StoredDataset first,
                          StoredDataset::Open(store.datasets, offer.dataset, store.gone));
  offer.rows = first.rows();
  offer.bytes = first.bytes();
  // After a checkpoint it may go on with a pass, and its ids then follow that pass's.
  if (const int64_t first_id = FirstIdOf(feed, offer).value_or(0); first_id > 0) {
    const FetchBlob fetch =
        [&, blobs = job.blobs](const std::string& digest) -> absl::StatusOr<std::string> {
      const auto found =
          std::ranges::find(blobs, digest, [](const std::string& blob) { return Digest(blob); });
      return found != blobs.end() ? *found : store.datasets.Manifest(digest);
    };
    MUSTER_RETURN_IF_ERROR(PrepareSegment(store, fetch, first_id, offer, job));
  }
  feed.set_feeder(request.request_id());
  TakeOffer(plan, offer, feed, job.notices);
  if (!feed.error().empty()) return Invalid(feed.error());
  // The first segment is pinned only for as long as it is needed, like any other.
  if (plan.validation().dataset() != offer.dataset && plan.test().dataset() != offer.dataset)
    std::erase(job.pins, first.pin());
  job.segment_pins[offer.dataset] = first.pin();
  job.feed = std::move(feed);
  return absl::OkStatus();
}

absl::StatusOr<PreparedJob> PrepareJob(const v1::SubmitJobRequest& request, DatasetStore& datasets,
                                       const StoredDataset::Gone& gone, const v1::JobPlan* saved) {
  PreparedJob job{.notices = {request.notices().begin(), request.notices().end()}};
  MUSTER_ASSIGN_OR_RETURN(job.plan, ResolvePlan(request, saved));
  const bool fits_schema = !job.plan.has_schema();
  const auto prepare = IsForecast(job.plan.spec()) ? PrepareSeries : PrepareTable;
  MUSTER_RETURN_IF_ERROR(prepare({.datasets = datasets,
                                  .gone = gone,
                                  .applies = request.has_model(),
                                  .dry_run = request.dry_run()},
                                 job));
  if (fits_schema) RecordModelConventions(job.plan);
  v1::TrainSpec given = request.spec().train();
  if (saved != nullptr && IsForecast(job.plan.spec()))
    KeepLength(saved->spec().train(), given, *job.plan.mutable_spec()->mutable_train());
  MUSTER_RETURN_IF_ERROR(CompletePlan(given, job));
  if (job.plan.kind() == v1::JOB_KIND_TRAIN) NoteLowRate(job.plan, job.notices);
  if (request.dry_run() && IsAuto(job.plan.spec())) {
    job.notices.emplace_back(
        "each trial of auto sets its own epochs, batch size, rate and weight decay, unless the job "
        "gives them");
  }
  if (saved == nullptr && request.kind() == v1::JOB_KIND_TRAIN && IsLive(job.plan.spec())) {
    MUSTER_RETURN_IF_ERROR(BeginFeed(request, {}, {datasets, gone}, job));
  }
  return job;
}

}  // namespace muster
