#include "coordinator/plan/plan_job.h"

#include <algorithm>
#include <cmath>

#include "coordinator/spec/column_rules.h"
#include "coordinator/table/fit_features.h"
#include "coordinator/table/fit_target.h"
#include "coordinator/table/holdout.h"
#include "coordinator/table/row_checks.h"
#include "coordinator/spec/saved_model_rules.h"
#include "coordinator/table/schema_notices.h"
#include "coordinator/spec/spec_rules.h"
#include "coordinator/spec/user_model_rules.h"
#include "coordinator/series/prepare_series.h"
#include "coordinator/spec/series_rules.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/series.h"
#include "core/base/wording.h"

namespace muster {
namespace {

// The most that a worker holds of the training rows and of the others, encoded. The first decides
// which order a job's samples come in, so changing it changes results.
constexpr int64_t kHeldTrainingBytes = int64_t{256} << 20;
constexpr int64_t kHeldScoringBytes = int64_t{64} << 20;
// Fewer rows than this, or steps of forecasts' paths, are not worth another worker's start.
constexpr int64_t kRowsPerScoringWorker = 50'000;
constexpr int64_t kStepsPerScoringWorker = 250'000;

absl::Status CheckModelSize(const v1::ModelSpec& model, const Schema& schema) {
  const InputShape shape = schema.Shape();
  int64_t inputs = shape.inputs();
  int64_t parameters = int64_t{shape.embedded_slots} * kEmbeddingSize;
  for (const int width : model.hidden()) parameters += (std::exchange(inputs, width) + 1) * width;
  parameters += (inputs + 1) * schema.outputs();
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives ", parameters, " parameters; the limit is ", kMaxParameters);
}

int32_t ScoringWorkers(const v1::JobPlan& plan) {
  const v1::ModelSpec& model = plan.spec().model();
  const int64_t samples = plan.test().ledger().count();
  const int64_t steps =
      model.context_length() + int64_t{model.prediction_length()} * std::max(1, model.paths());
  const int64_t more = plan.schema().has_series() ? samples * steps / kStepsPerScoringWorker
                                                  : samples / kRowsPerScoringWorker;
  return static_cast<int32_t>(std::min<int64_t>({kMaxWorkers, samples, 1 + more}));
}

class Planner {
 public:
  Planner(DatasetStore& datasets, const StoredDataset::Gone& gone)
      : datasets_(datasets), gone_(gone) {}

  absl::StatusOr<PreparedJob> Plan(const v1::SubmitJobRequest& request, const v1::JobPlan* saved) {
    const v1::JobKind kind = request.kind();
    job_.notices.assign(request.notices().begin(), request.notices().end());
    plan_.set_kind(kind);
    MUSTER_RETURN_IF_ERROR(CheckKind(request));
    if (request.has_model()) {
      MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_spec(), ResolveInferenceSpec(request.spec(), request.model()));
      *plan_.mutable_schema() = request.model().schema();
      plan_.set_weights(request.model().weights());
      schema_ = FromMessage(plan_.schema());
    } else if (request.has_init()) {
      MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_spec(), ResolveFineTuneSpec(request.spec(), request.init()));
      *plan_.mutable_schema() = request.init().schema();
      plan_.set_weights(request.init().weights());
      if (saved == nullptr) NoteRules();
    } else if (request.spec().train().has_init_from()) {
      return Invalid("train.init_from: the request does not hold the model");
    } else if (saved != nullptr) {
      MUSTER_RETURN_IF_ERROR(ResolveResumed(request.spec(), *saved, plan_));
    } else {
      MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_spec(), ResolveSpec(request.spec()));
    }
    const bool fresh = !plan_.has_schema();
    const bool applies = request.has_model();
    MUSTER_RETURN_IF_ERROR(IsForecast(plan_.spec())
                               ? PlanSeries(datasets_, gone_, {applies, request.dry_run()}, job_)
                               : PlanTable(applies));
    if (fresh) NoteRules();
    if (kind == v1::JOB_KIND_TRAIN) {
      MUSTER_RETURN_IF_ERROR(CheckSteps(plan_, job_.notices));
      return std::move(job_);
    }
    if (plan_.weights().empty()) {
      job_.notices.emplace_back("the model is untrained: these scores are of its first weights");
    }
    if (!request.spec().resources().has_workers()) {
      v1::WorkerRange& workers = *plan_.mutable_spec()->mutable_resources()->mutable_workers();
      workers.set_min(1);
      workers.set_max(ScoringWorkers(plan_));
    }
    plan_.clear_train();
    plan_.clear_validation();
    return std::move(job_);
  }

 private:
  // Rows that are not trained on.
  struct Part {
    std::string key;
    std::string name;
    const v1::DataPart& spec;
    v1::Split* (v1::JobPlan::*split)();
  };

  // The test comes first, so that adding a validation split does not change its rows.
  std::vector<Part> Parts() const {
    const v1::DataSpec& data = plan_.spec().data();
    return {{"data.test", plan_.kind() == v1::JOB_KIND_TRAIN ? "the test data" : "the data",
             data.test(), &v1::JobPlan::mutable_test},
            {"data.validation", "the validation data", data.validation(),
             &v1::JobPlan::mutable_validation}};
  }

  // Has the schema say how workers treat the model, so that it stays so whatever later jobs do.
  void NoteRules() {
    v1::Schema& schema = *plan_.mutable_schema();
    if (IsUserModel(plan_.spec())) schema.set_named_io(true);
    if (std::ranges::any_of(schema.features(), &v1::Feature::embedded)) {
      schema.set_sparse_embeddings(true);
    }
  }

  static absl::Status CheckKind(const v1::SubmitJobRequest& request) {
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

  absl::StatusOr<StoredDataset> Open(const v1::DataPart& part) {
    MUSTER_ASSIGN_OR_RETURN(StoredDataset dataset,
                            StoredDataset::Open(datasets_, part.dataset(), gone_));
    job_.pins.push_back(dataset.pin());
    return dataset;
  }

  v1::Split SplitOf(const Dataset& dataset, const Selection& rows, int64_t held_bytes) {
    v1::Split split;
    split.set_dataset(dataset.id());
    *split.mutable_ledger() = ToMessage(rows.Sum());
    if (split.ledger().count() < dataset.rows()) {
      split.set_selection(Digest(job_.blobs.emplace_back(EncodeSelection(rows))));
    }
    const InputShape shape = schema_.Shape();
    const int64_t row_bytes = 16 + int64_t{4} * (shape.numbers + shape.categorical_columns());
    split.set_streamed(split.ledger().count() * row_bytes > held_bytes);
    return split;
  }

  absl::Status PlanTable(bool applies) {
    if (!applies) MUSTER_RETURN_IF_ERROR(PlanTraining());
    MUSTER_RETURN_IF_ERROR(IsUserModel(plan_.spec())
                               ? FitUserModel(plan_.kind(), schema_, *plan_.mutable_spec())
                               : CheckModelSize(plan_.spec().model(), schema_));
    for (const Part& part : Parts()) {
      if (part.spec.has_dataset()) MUSTER_RETURN_IF_ERROR(At(part.key, PlanSource(part)));
    }
    return absl::OkStatus();
  }

  // Fits the schema, and plans the splits of the training dataset.
  absl::Status PlanTraining() {
    v1::DataSpec& data = *plan_.mutable_spec()->mutable_data();
    v1::TrainSpec& train = *plan_.mutable_spec()->mutable_train();
    absl::StatusOr<StoredDataset> dataset = Open(data.train());
    MUSTER_RETURN_IF_ERROR(At("data.train", dataset.status()));
    MUSTER_RETURN_IF_ERROR(CheckInputColumns(plan_.spec().model(), dataset->ColumnNames()));
    MUSTER_ASSIGN_OR_RETURN(const std::vector<std::string> features,
                            SelectFeatures(data, dataset->ColumnNames()));
    absl::StatusOr<Selection> rows =
        RowsWithTarget(*dataset, data.target(), IgnoredLabel(plan_.spec(), plan_.schema()),
                       "the training data", job_.notices);
    MUSTER_RETURN_IF_ERROR(At("data.train", rows.status()));
    MUSTER_ASSIGN_OR_RETURN(Feature target, FindTarget(data, *dataset, *rows));
    target.by_value = TakesLabelsByValue(plan_.spec(), target);
    if (data.has_target()) data.set_task(target.categorical() ? "classification" : "regression");
    if (!train.has_loss()) train.set_loss(target.categorical() ? "cross_entropy" : "mse");

    const Holdout holdout{data, target, *dataset, *rows, job_.notices};
    std::vector<std::pair<Part, Selection>> held_out;
    for (const Part& part : Parts()) {
      if (!part.spec.has_fraction() && !part.spec.has_after()) continue;
      const uint64_t key = Draw(StreamKey(train.seed(), Stream::kSplit), held_out.size());
      MUSTER_ASSIGN_OR_RETURN(Selection taken, holdout.Take(part.key, part.spec, key));
      held_out.emplace_back(part, std::move(taken));
    }
    MUSTER_RETURN_IF_ERROR(WeighTargets(target, *dataset, *rows, data));
    bool check_rows = true;
    if (plan_.has_schema()) {  // That of earlier weights, which mean nothing with another.
      schema_ = FromMessage(plan_.schema());
      if (train.has_init_from()) MUSTER_RETURN_IF_ERROR(CheckInherited(features));
    } else {
      MUSTER_ASSIGN_OR_RETURN(FittedSchema fitted, FitFeatures(plan_.spec(), features, target,
                                                               *dataset, *rows, job_.notices));
      schema_ = std::move(fitted.schema);
      *plan_.mutable_schema() = ToMessage(schema_);
      NoteSuspectColumns(schema_, data, rows->size(), job_.notices);
      NoteIndexColumns(*dataset, features);
      check_rows = fitted.has_large_values || !plan_.spec().model().inputs().empty();
    }
    *plan_.mutable_train() = SplitOf(*dataset, *rows, kHeldTrainingBytes);

    // A held-out row is numbered as the training source's, so its error names that.
    if (check_rows) {
      MUSTER_RETURN_IF_ERROR(At("data.train", Check(*dataset, *rows, "the training data")));
    }
    for (const auto& [part, taken] : held_out) {
      MUSTER_RETURN_IF_ERROR(At("data.train", Check(*dataset, taken, part.name)));
      *(plan_.*part.split)() = SplitOf(*dataset, taken, kHeldScoringBytes);
    }
    return absl::OkStatus();
  }

  void NoteIndexColumns(const Dataset& dataset, const std::vector<std::string>& features) {
    const v1::DataSpec& data = plan_.spec().data();
    for (const Column& column : dataset.columns()) {
      if (!IsIndexColumn(data, column.name) || !data.features().empty() ||
          column.name == data.target() ||
          std::ranges::count(features, column.name) +
                  std::ranges::count(data.ignore(), column.name) >
              0) {
        continue;
      }
      job_.notices.push_back(absl::StrCat("column \"", column.name,
                                          "\" is the rows' index, and no ",
                                          "feature unless data.features lists it"));
    }
  }

  absl::Status CheckInherited(const std::vector<std::string>& features) {
    for (const std::string& name : features) {
      if (std::ranges::count(schema_.features, name, &Feature::column) > 0) continue;
      job_.notices.push_back(absl::StrCat(
          "column \"", name, "\" is not used, because train.init_from's model lacks it"));
    }
    for (const Feature& feature : schema_.features) {
      if (std::ranges::count(features, feature.column) > 0 ||
          IsIndexColumn(plan_.spec().data(), feature.column)) {
        continue;
      }
      return Invalid("train.init_from: its model takes the column \"", feature.column,
                     "\", which is not among this job's features");
    }
    return absl::OkStatus();
  }

  // Plans a part that has a dataset of its own.
  absl::Status PlanSource(const Part& part) {
    MUSTER_ASSIGN_OR_RETURN(StoredDataset dataset, Open(part.spec));
    if (plan_.has_train() && part.spec.dataset() == plan_.train().dataset()) {
      job_.notices.push_back(absl::StrCat(
          part.name, " has the training data's rows, so its scores say nothing of new ones"));
    }
    Selection rows = Selection::All(dataset.rows());
    if (plan_.kind() != v1::JOB_KIND_PREDICT) {
      MUSTER_ASSIGN_OR_RETURN(rows, RowsWithTarget(dataset, schema_.target.column,
                                                   IgnoredLabel(plan_.spec(), plan_.schema()),
                                                   part.name, job_.notices));
    }
    MUSTER_RETURN_IF_ERROR(Check(dataset, rows, part.name));
    *(plan_.*part.split)() = SplitOf(dataset, rows, kHeldScoringBytes);
    return absl::OkStatus();
  }

  absl::Status Check(StoredDataset& dataset, const Selection& rows, std::string_view name) {
    return CheckRows(dataset, rows, schema_, SupervisionOf(plan_, /*training=*/false), name,
                     job_.notices);
  }

  DatasetStore& datasets_;
  const StoredDataset::Gone& gone_;
  PreparedJob job_;
  v1::JobPlan& plan_ = job_.plan;
  Schema schema_;
};

}  // namespace

absl::Status CheckSteps(const v1::JobPlan& plan, std::vector<std::string>& notices) {
  const v1::TrainSpec& train = plan.spec().train();
  const StepPlan steps = StepsOf(plan);
  if (!plan.spec().data().repeat() && train.has_steps_per_epoch()) {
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
  if (steps.steps() < steps.steps_per_pass()) {
    notices.push_back(absl::StrCat("the job ends before its first pass does, and sees ",
                                   steps.SamplesBefore(steps.steps()), " of the ", steps.samples(),
                                   " samples"));
  }
  if (train.has_max_steps() && steps.steps() < train.max_steps()) {
    notices.push_back(absl::StrCat("the job's epochs end after ", Count(steps.steps(), "step"),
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
  MUSTER_ASSIGN_OR_RETURN(const v1::JobSpec spec, request.has_init()
                                                      ? ResolveFineTuneSpec(request.spec(), request.init())
                                                      : ResolveSpec(request.spec()));
  if (spec.data().has_task()) response.set_task(spec.data().task());
  if (columns.empty()) return response;
  MUSTER_RETURN_IF_ERROR(CheckInputColumns(spec.model(), columns));
  const auto select = IsForecast(spec) ? SelectAttributes : SelectFeatures;
  MUSTER_ASSIGN_OR_RETURN(const auto features, select(spec.data(), columns));
  response.mutable_features()->Assign(features.begin(), features.end());
  return response;
}

absl::StatusOr<PreparedJob> PrepareJob(const v1::SubmitJobRequest& request, DatasetStore& datasets,
                                       const StoredDataset::Gone& gone, const v1::JobPlan* saved) {
  return Planner(datasets, gone).Plan(request, saved);
}

}  // namespace muster
