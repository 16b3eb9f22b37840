#include "coordinator/prepare.h"

#include <algorithm>
#include <cmath>

#include "coordinator/fit_schema.h"
#include "coordinator/schema_notices.h"
#include "coordinator/spec_rules.h"
#include "core/hash.h"
#include "core/wire/messages.h"
#include "core/wording.h"

namespace muster {
namespace {

constexpr int64_t kMaxParameters = 250'000'000;
constexpr size_t kMaxSchemaBytes = size_t{16} << 20;

v1::Split SplitOf(const std::string& dataset, int64_t rows, uint64_t key, Range ranks) {
  v1::Split split;
  split.set_dataset(dataset);
  split.set_dataset_rows(rows);
  split.set_key(key);
  split.set_begin(ranks.begin);
  split.set_end(ranks.end);
  return split;
}

absl::Status DeriveSplits(const FetchBlob& fetch, int64_t rows, v1::JobPlan& plan) {
  const v1::DataSpec& data = plan.spec().data();
  const uint64_t key = StreamKey(plan.spec().train().seed(), Stream::kSplit);
  int64_t taken = 0;
  const auto derive = [&](const v1::DataPart& part, v1::Split& split) {
    if (part.has_dataset()) {
      MUSTER_ASSIGN_OR_RETURN(const v1::Manifest own, FetchManifest(fetch, part.dataset()));
      split = SplitOf(part.dataset(), own.rows(), key, {0, own.rows()});
      return absl::OkStatus();
    }
    const int64_t size =
        std::max<int64_t>(1, std::llround(part.fraction() * static_cast<double>(rows)));
    split = SplitOf(data.train().dataset(), rows, key, {taken, taken + size});
    taken += size;
    if (taken < rows) return absl::OkStatus();
    return Invalid("leaves none of the ", Count(rows, "row"), " to train on. Hold out less.");
  };
  // The test rows come first, so that adding a validation split does not change them.
  if (data.has_test()) {
    MUSTER_RETURN_IF_ERROR(At("data.test", derive(data.test(), *plan.mutable_test())));
  }
  if (data.has_validation()) {
    MUSTER_RETURN_IF_ERROR(
        At("data.validation", derive(data.validation(), *plan.mutable_validation())));
  }
  *plan.mutable_train() = SplitOf(data.train().dataset(), rows, key, {taken, rows});
  return absl::OkStatus();
}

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

absl::Status CheckModelSize(const v1::ModelSpec& model, const Schema& schema) {
  int64_t inputs = schema.numbers() + schema.categories();
  int64_t parameters = 0;
  for (const int width : model.hidden()) parameters += (std::exchange(inputs, width) + 1) * width;
  parameters += (inputs + 1) * schema.outputs();
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives ", parameters, " parameters; the limit is ", kMaxParameters);
}

// The schema has to reach the workers in one message.
absl::Status CheckSchemaSize(const v1::Schema& schema) {
  if (schema.ByteSizeLong() <= kMaxSchemaBytes) return absl::OkStatus();
  const v1::Feature* largest = &schema.target();
  for (const v1::Feature& feature : schema.features()) {
    if (feature.ByteSizeLong() > largest->ByteSizeLong()) largest = &feature;
  }
  return Invalid("data.train: the categories' names take over ", kMaxSchemaBytes >> 20,
                 " MiB, most of all in column \"", largest->column(),
                 "\". If it is free text, add it to data.ignore.");
}

// Checks every row of the split against the schema, and works out the ledger of a pass.
absl::Status AuditSplit(const FetchBlob& fetch, const Schema& schema, v1::Split& split) {
  Ledger ledger;
  MUSTER_RETURN_IF_ERROR(
      EncodeSplit(fetch, split, schema, [&](const EncodedRows& rows) { ledger.Add(rows.ids); }));
  *split.mutable_ledger() = ToMessage(ledger);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PreparedJob> PrepareJob(const v1::JobSpec& spec, const FetchBlob& fetch) {
  PreparedJob job;
  v1::JobPlan& plan = job.plan;
  plan.set_kind(v1::JOB_KIND_TRAIN);
  MUSTER_ASSIGN_OR_RETURN(*plan.mutable_spec(), ResolveSpec(spec));
  v1::DataSpec& data = *plan.mutable_spec()->mutable_data();

  const absl::StatusOr<v1::Manifest> manifest = FetchManifest(fetch, data.train().dataset());
  MUSTER_RETURN_IF_ERROR(At("data.train", manifest.status()));
  MUSTER_RETURN_IF_ERROR(DeriveSplits(fetch, manifest->rows(), plan));
  MUSTER_RETURN_IF_ERROR(CheckSteps(plan, job.notices));

  MUSTER_ASSIGN_OR_RETURN(const Schema schema,
                          FitSchema(data, fetch, *manifest, FromMessage(plan.train())));
  NoteSuspectColumns(schema, data, FromMessage(plan.train()).size(), job.notices);
  MUSTER_RETURN_IF_ERROR(CheckModelSize(plan.spec().model(), schema));
  *plan.mutable_schema() = ToMessage(schema);
  MUSTER_RETURN_IF_ERROR(CheckSchemaSize(plan.schema()));
  const bool classification = schema.target.categorical();
  data.set_task(classification ? "classification" : "regression");
  if (!spec.train().has_loss()) {
    plan.mutable_spec()->mutable_train()->set_loss(classification ? "cross_entropy" : "mse");
  }

  // A held-out fraction's rows are numbered as the training source's, so its errors name that.
  const auto audit = [&](std::string_view key, const v1::DataPart& part, v1::Split& split) {
    return At(part.has_dataset() ? key : "data.train", AuditSplit(fetch, schema, split));
  };
  MUSTER_RETURN_IF_ERROR(audit("data.train", data.train(), *plan.mutable_train()));
  if (plan.has_validation()) {
    MUSTER_RETURN_IF_ERROR(audit("data.validation", data.validation(), *plan.mutable_validation()));
  }
  if (plan.has_test())
    MUSTER_RETURN_IF_ERROR(audit("data.test", data.test(), *plan.mutable_test()));
  return job;
}

}  // namespace muster
