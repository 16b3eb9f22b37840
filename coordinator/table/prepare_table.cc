#include "coordinator/table/prepare_table.h"

#include <algorithm>
#include <utility>

#include "coordinator/spec/column_rules.h"
#include "coordinator/spec/user_model_rules.h"
#include "coordinator/table/fit_features.h"
#include "coordinator/table/fit_target.h"
#include "coordinator/table/holdout.h"
#include "coordinator/table/row_checks.h"
#include "coordinator/table/schema_notices.h"
#include "core/base/hash.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

// The most encoded bytes of a training split, and of a held-out one, that a worker keeps in memory;
// a larger split is streamed. Streaming changes the order of samples, so changing
// kHeldTrainingBytes changes results.
constexpr int64_t kHeldTrainingBytes = int64_t{256} << 20;
constexpr int64_t kHeldScoringBytes = int64_t{64} << 20;

class TablePreparer {
 public:
  TablePreparer(const PrepareRequest& request, PreparedJob& job)
      : datasets_(request.datasets), gone_(request.gone), job_(job) {}

  absl::Status Prepare(bool applies) {
    if (applies) {
      schema_ = FromMessage(plan_.schema());
    } else {
      MUSTER_RETURN_IF_ERROR(PrepareTraining());
    }
    for (const Part& part : Parts()) {
      if (part.spec.has_dataset()) MUSTER_RETURN_IF_ERROR(At(part.key, PrepareSource(part)));
    }
    return absl::OkStatus();
  }

 private:
  // A held-out part of the data: the test or the validation.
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

  // Fits the schema, and derives the splits of the training dataset.
  absl::Status PrepareTraining() {
    v1::DataSpec& data = *plan_.mutable_spec()->mutable_data();
    const v1::TrainSpec& train = plan_.spec().train();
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

    const Holdout holdout{data, target, *dataset, *rows, job_.notices};
    std::vector<std::pair<Part, Selection>> held_out;
    for (const Part& part : Parts()) {
      if (!part.spec.has_fraction() && !part.spec.has_after()) continue;
      const uint64_t key = Draw(StreamKey(train.seed(), Stream::kSplit), held_out.size());
      MUSTER_ASSIGN_OR_RETURN(Selection taken, holdout.Take(part.key, part.spec, key));
      held_out.emplace_back(part, std::move(taken));
    }
    MUSTER_RETURN_IF_ERROR(ResolveClassWeights(target, *dataset, *rows, data));
    bool check_rows = true;
    if (plan_.has_schema()) {  // Earlier weights only work with their own schema.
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

    // Held-out rows keep their numbers in the training source, so their errors name data.train.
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

  // Prepares a part that has a dataset of its own.
  absl::Status PrepareSource(const Part& part) {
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
  PreparedJob& job_;
  v1::JobPlan& plan_ = job_.plan;
  Schema schema_;
};

}  // namespace

absl::Status PrepareTable(const PrepareRequest& request, PreparedJob& job) {
  return TablePreparer(request, job).Prepare(request.applies);
}

}  // namespace muster
