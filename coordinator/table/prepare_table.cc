#include "coordinator/table/prepare_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "coordinator/spec/column_rules.h"
#include "coordinator/spec/user_model_rules.h"
#include "coordinator/table/fit_features.h"
#include "coordinator/table/fit_target.h"
#include "coordinator/table/fit_tensor_targets.h"
#include "coordinator/table/folds.h"
#include "coordinator/table/holdout.h"
#include "coordinator/table/row_checks.h"
#include "coordinator/table/schema_notices.h"
#include "coordinator/table/vocabulary.h"
#include "core/base/hash.h"
#include "core/base/limits.h"
#include "core/wire/digest.h"
#include "core/wire/messages.h"
#include "core/wire/segments.h"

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

  absl::Status PrepareSegment(const FetchBlob& fetch, int64_t first_id, SegmentOffer& offer) {
    schema_ = FromMessage(plan_.schema());
    first_id_ = first_id;
    MUSTER_ASSIGN_OR_RETURN(StoredDataset dataset,
                            StoredDataset::Open(datasets_, offer.dataset, gone_));
    job_.pins.push_back(dataset.pin());
    MUSTER_ASSIGN_OR_RETURN(
        Selection rows,
        RowsWithTarget(dataset, schema_.target.column, IgnoredLabel(plan_.spec(), plan_.schema()),
                       "the training data", job_.notices, first_id));
    const Holdout holdout{plan_.spec().data(), schema_.target, dataset, rows, job_.notices};
    for (uint64_t index = 0; const Part& part : Parts()) {
      if (!part.spec.has_fraction() && !part.spec.has_after()) continue;
      const uint64_t key = SplitKey(index++);
      MUSTER_RETURN_IF_ERROR(part.spec.has_by()
                                 ? holdout.Exclude(part.spec, key)
                                 : ExcludeByIndex(fetch, *(plan_.*part.split)(), dataset, rows));
    }
    MUSTER_RETURN_IF_ERROR(AdmitWholeLabels(dataset, rows));
    if (rows.size() > 0) MUSTER_RETURN_IF_ERROR(Check(dataset, rows, "the training data"));
    MUSTER_ASSIGN_OR_RETURN(offer.split, SplitOf(dataset, rows, kHeldTrainingBytes));
    MUSTER_RETURN_IF_ERROR(CheckOwnBatches(offer.split));
    offer.rows = dataset.rows();
    offer.bytes = dataset.bytes();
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

  uint64_t SplitKey(uint64_t index) const {
    const v1::DataSpec& data = plan_.spec().data();
    const int64_t seed = data.has_split_seed() ? data.split_seed() : plan_.spec().train().seed();
    return Draw(StreamKey(seed, Stream::kSplit), index);
  }

  // Removes from `rows` those whose indexes were held out of the source's first reading.
  static absl::Status ExcludeByIndex(const FetchBlob& fetch, const v1::Split& held_out,
                                     const Dataset& dataset, Selection& rows) {
    MUSTER_ASSIGN_OR_RETURN(const Dataset first, Dataset::Fetch(fetch, held_out.dataset()));
    MUSTER_ASSIGN_OR_RETURN(const Selection taken, first.FetchSelection(fetch, held_out));
    for (const uint64_t id : taken.Members({0, std::min(first.rows(), dataset.rows())}))
      rows.Remove(id);
    return absl::OkStatus();
  }

  // Labels that index a user's model's outputs need not all be in the first segment. The workers,
  // which know the number of outputs, refuse any beyond them.
  absl::Status AdmitWholeLabels(StoredDataset& dataset, const Selection& rows) {
    if (!schema_.target.by_value || plan_.spec().train().loss() == "model") return absl::OkStatus();
    const size_t known = schema_.target.categories.size();
    Vocabulary labels(kMaxClasses);
    const size_t place = dataset.ColumnIndex(schema_.target.column);
    MUSTER_RETURN_IF_ERROR(dataset.ForEachBlock(rows, dataset.Only(schema_.target.column),
                                                [&](const Block& block, auto ids) {
                                                  labels.Add(block, place, ids);
                                                  return absl::OkStatus();
                                                }));
    for (const std::string& label : labels.Sorted()) {
      std::vector<std::string>& classes = schema_.target.categories;
      if (std::ranges::all_of(label, absl::ascii_isdigit) &&
          std::ranges::count(std::span(classes).first(known), label) == 0)
        classes.push_back(label);
    }
    return absl::OkStatus();
  }

  absl::Status CheckOwnBatches(const v1::Split& split) const {
    const bool needed =
        plan_.spec().data().train().reading().own_batches() && split.ledger().count() > 0;
    return needed && split.batches().empty()
               ? Invalid("the job's steps are a loader's batches, and this source is no loader")
               : absl::OkStatus();
  }

  // The source's own batches, less the rows that are left out.
  static absl::StatusOr<Batches> OwnBatches(StoredDataset& dataset, const Selection& rows) {
    Batches batches;
    const size_t place = dataset.ColumnIndex(kBatchColumn);
    if (place == dataset.columns().size() || dataset.columns()[place].type != ColumnType::kNumber)
      return batches;
    double batch = NAN;
    int64_t size = 0;
    MUSTER_RETURN_IF_ERROR(
        dataset.ForEachBlock(rows, dataset.Only(kBatchColumn), [&](const Block& block, auto ids) {
          for (const uint64_t id : ids) {
            const double own = block.columns[place].numbers[id - block.rows.begin];
            if (std::exchange(batch, own) != own) batches.Add(std::exchange(size, 0));
            ++size;
          }
          return absl::OkStatus();
        }));
    batches.Add(size);
    return batches;
  }

  absl::StatusOr<v1::Split> SplitOf(StoredDataset& dataset, const Selection& rows,
                                    int64_t held_bytes) {
    v1::Split split;
    split.set_dataset(dataset.id());
    split.set_first_id(first_id_);
    *split.mutable_ledger() = ToMessage(rows.Sum(first_id_));
    const int64_t count = split.ledger().count();
    if (count > 0 && count < dataset.rows())
      split.set_selection(Digest(job_.blobs.emplace_back(EncodeSelection(rows))));
    const InputShape shape = schema_.Shape();
    int64_t row_bytes =
        16 + int64_t{4} * (shape.numbers + shape.categorical_columns() + shape.targets - 1);
    // An image is held as it is stored, and a list's numbers take about twice their stored size.
    if (shape.items() > 0)
      row_bytes += int64_t{80} * shape.items() +
                   (shape.images > 0 ? 1 : 2) * dataset.bytes() / dataset.rows();
    split.set_streamed(count * row_bytes > held_bytes);
    MUSTER_ASSIGN_OR_RETURN(const Batches batches, OwnBatches(dataset, rows));
    *split.mutable_batches() = ToMessage(batches);
    return split;
  }

  absl::StatusOr<Feature> NewTarget(StoredDataset& dataset, const Selection& rows) const {
    if (HasTensorTargets(plan_.spec().data(), dataset)) return Feature{.type = ColumnType::kNone};
    MUSTER_ASSIGN_OR_RETURN(Feature target, FindTarget(plan_.spec().data(), dataset, rows));
    target.by_value = TakesLabelsByValue(plan_.spec(), target);
    return target;
  }

  absl::StatusOr<Feature> KeptTarget(StoredDataset& dataset, const Selection& rows) {
    schema_ = FromMessage(plan_.schema());
    MUSTER_RETURN_IF_ERROR(AdmitWholeLabels(dataset, rows));
    return schema_.target;
  }

  // The rows that are held out of the training dataset.
  struct HeldOut {
    std::vector<std::pair<Part, Selection>> parts;
    // If a search has several folds, their rows stay among the training rows.
    std::vector<Selection> folds;
  };

  absl::StatusOr<HeldOut> HoldOut(const Holdout& holdout) {
    HeldOut held_out;
    for (const Part& part : Parts()) {
      if (!part.spec.has_fraction() && !part.spec.has_after()) continue;
      const uint64_t key = SplitKey(held_out.parts.size());
      const bool searches = part.key == "data.validation" && plan_.spec().has_search();
      if (searches) MUSTER_RETURN_IF_ERROR(FitHoldout(holdout, plan_));
      if (const int folds = plan_.spec().search().folds(); searches && folds > 1) {
        MUSTER_ASSIGN_OR_RETURN(held_out.folds, TakeFolds(holdout, folds, key));
        continue;
      }
      MUSTER_ASSIGN_OR_RETURN(Selection taken, holdout.Take(part.key, part.spec, key));
      held_out.parts.emplace_back(part, std::move(taken));
    }
    return held_out;
  }

  // Adds the folds to the plan, whose validation is then the held-out rows of them all.
  absl::Status AddFolds(StoredDataset& dataset, const Selection& rows,
                        const std::vector<Selection>& folds) {
    Selection all = Selection::None(dataset.rows());
    for (const Selection& taken : folds) {
      Selection others = rows;
      for (const uint64_t id : taken.Members({0, dataset.rows()})) {
        others.Remove(id);
        all.Add(id);
      }
      v1::Fold& fold = *plan_.add_folds();
      MUSTER_ASSIGN_OR_RETURN(*fold.mutable_train(), SplitOf(dataset, others, kHeldTrainingBytes));
      MUSTER_ASSIGN_OR_RETURN(*fold.mutable_validation(),
                              SplitOf(dataset, taken, kHeldScoringBytes));
    }
    plan_.mutable_spec()->mutable_search()->set_folds(plan_.folds_size());
    MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_validation(), SplitOf(dataset, all, kHeldScoringBytes));
    return absl::OkStatus();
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
    const bool several = HasTensorTargets(data, *dataset);
    absl::StatusOr<Selection> rows = RowsWithTarget(*dataset, several ? "" : data.target(),
                                                    IgnoredLabel(plan_.spec(), plan_.schema()),
                                                    "the training data", job_.notices);
    MUSTER_RETURN_IF_ERROR(At("data.train", rows.status()));
    // A live job that is resumed keeps the classes that its very first segment showed.
    const bool keeps_classes = IsLive(plan_.spec()) && plan_.has_schema() && !train.has_init_from();
    MUSTER_ASSIGN_OR_RETURN(const Feature target, keeps_classes ? KeptTarget(*dataset, *rows)
                                                                : NewTarget(*dataset, *rows));
    if (data.has_target() && !several)
      data.set_task(target.categorical() ? "classification" : "regression");

    MUSTER_ASSIGN_OR_RETURN(const HeldOut held_out,
                            HoldOut({data, target, *dataset, *rows, job_.notices}));
    if (!keeps_classes) MUSTER_RETURN_IF_ERROR(ResolveClassWeights(target, *dataset, *rows, data));
    std::vector<Feature> targets;
    if (several) {
      MUSTER_ASSIGN_OR_RETURN(targets, FitTensorTargets(*plan_.mutable_spec(), *dataset, *rows));
    }
    bool check_rows = true;
    if (plan_.has_schema()) {  // Earlier weights only work with their own schema.
      if (!keeps_classes) schema_ = FromMessage(plan_.schema());
      if (train.has_init_from()) MUSTER_RETURN_IF_ERROR(CheckInherited(features));
    } else {
      MUSTER_ASSIGN_OR_RETURN(FittedSchema fitted, FitFeatures(plan_.spec(), features, target,
                                                               *dataset, *rows, job_.notices));
      schema_ = std::move(fitted.schema);
      schema_.targets = std::move(targets);
      *plan_.mutable_schema() = ToMessage(schema_);
      NoteSuspectColumns(schema_, data, rows->size(), job_.notices);
      NoteIndexColumns(*dataset, features);
      check_rows = fitted.has_large_values || several || !plan_.spec().model().inputs().empty();
    }
    MUSTER_ASSIGN_OR_RETURN(*plan_.mutable_train(), SplitOf(*dataset, *rows, kHeldTrainingBytes));

    MUSTER_RETURN_IF_ERROR(At("data.train", CheckOwnBatches(plan_.train())));
    // Held-out rows keep their numbers in the training source, so their errors name data.train.
    if (check_rows) {
      MUSTER_RETURN_IF_ERROR(At("data.train", Check(*dataset, *rows, "the training data")));
    }
    for (const auto& [part, taken] : held_out.parts) {
      MUSTER_RETURN_IF_ERROR(At("data.train", Check(*dataset, taken, part.name)));
      MUSTER_ASSIGN_OR_RETURN(*(plan_.*part.split)(), SplitOf(*dataset, taken, kHeldScoringBytes));
    }
    return held_out.folds.empty() ? absl::OkStatus() : AddFolds(*dataset, *rows, held_out.folds);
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
    MUSTER_ASSIGN_OR_RETURN(*(plan_.*part.split)(), SplitOf(dataset, rows, kHeldScoringBytes));
    return absl::OkStatus();
  }

  absl::Status Check(StoredDataset& dataset, const Selection& rows, std::string_view name) {
    Supervision supervision = SupervisionOf(plan_, /*training=*/false);
    supervision.first_id = first_id_;
    return CheckRows(dataset, rows, schema_, supervision, name, job_.notices);
  }

  DatasetStore& datasets_;
  const StoredDataset::Gone& gone_;
  PreparedJob& job_;
  v1::JobPlan& plan_ = job_.plan;
  Schema schema_;
  int64_t first_id_ = 0;
};

}  // namespace

absl::Status PrepareTable(const PrepareRequest& request, PreparedJob& job) {
  return TablePreparer(request, job).Prepare(request.applies);
}

absl::Status PrepareSegment(const PrepareRequest& request, const FetchBlob& fetch, int64_t first_id,
                            SegmentOffer& offer, PreparedJob& job) {
  return At("data.train", TablePreparer(request, job).PrepareSegment(fetch, first_id, offer));
}

}  // namespace muster
