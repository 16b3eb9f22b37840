#include <functional>
#include <utility>

#include "core/wire/messages.h"
#include "engine/models/mlp/fused_mlp.h"
#include "engine/samples/streamed_samples.h"
#include "engine/models/mlp/torch_mlp.h"
#include "engine/models/mlp/mlp_script.h"
#include "worker/job/task.h"

namespace muster {
namespace {

class HeldOutRows : public Task::HeldOut {
 public:
  HeldOutRows(Engine& engine, std::unique_ptr<Samples> samples, int64_t batch_rows)
      : engine_(engine), samples_(std::move(samples)), batch_rows_(batch_rows) {}

  Samples& samples() override { return *samples_; }
  absl::StatusOr<Scores> Complete(Scores quick, const Task::Peers& /*peers*/) override {
    return quick;
  }

  absl::StatusOr<Ledger> Predict(const Send& send, const Task::Peers& peers) override {
    v1::Predictions part;
    const auto take = [&](const Batch& batch, std::span<const float> outputs) {
      if (part.outputs().empty() && batch.rows() > 0) {
        part.set_first_row(static_cast<int64_t>(batch.ids.front()));
      }
      part.mutable_outputs()->Add(outputs.begin(), outputs.end());
      return part.outputs_size() < kValuesPerPart ? absl::OkStatus()
                                                  : send(std::exchange(part, {}));
    };
    MUSTER_ASSIGN_OR_RETURN(
        const Ledger ledger,
        Inference(batch_rows_)
            .Run(engine_, *samples_, ShareOf(samples_->size(), peers.group), peers.stop, take));
    if (!part.outputs().empty()) MUSTER_RETURN_IF_ERROR(send(part));
    return ledger;
  }

 private:
  Engine& engine_;
  std::unique_ptr<Samples> samples_;
  int64_t batch_rows_;
};

struct TableModel {
  std::unique_ptr<Engine> engine;
  MlpConfig scored;  // Only its loss and outputs matter.
  int64_t batch_rows;  // For scoring and predicting.
  std::function<absl::StatusOr<std::string>(const Schema&, const Tensors&)> script;
  std::vector<std::string> classes;  // That its outputs stand for.
};

absl::StatusOr<TableModel> LoadBuiltIn(const Task::Parts& parts, const Schema& schema) {
  MUSTER_ASSIGN_OR_RETURN(const MlpConfig model, TableModelOf(parts.plan.spec(), schema));
  const EngineConfig config = parts.config.EngineFor(model);
  const Kernels* kernels = parts.config.kernels;
  MUSTER_ASSIGN_OR_RETURN(auto engine, kernels != nullptr ? MakeFusedEngine(config, *kernels)
                                                          : MakeTorchEngine(config));
  return TableModel{std::move(engine), model, Inference::kBatchRows,
                    [model](const Schema& columns, const Tensors& weights) {
                      return ToTorchScript(columns, model, weights);
                    },
                    schema.target.categories};
}

// Whether the job itself asks for a batch to be computed in parts.
bool SplitsBatches(const v1::JobSpec& spec) {
  const v1::TrainSpec& train = spec.train();
  return spec.resources().workers().max() > 1 || train.reproducible() ||
         (train.has_micro_batch_size() && train.micro_batch_size() < train.batch_size());
}

absl::StatusOr<TableModel> LoadUsers(const Task::Parts& parts, const Schema& schema) {
  const v1::ModelSpec& spec = parts.plan.spec().model();
  const SplitReader& reader = parts.reader;
  MUSTER_ASSIGN_OR_RETURN(UserConfig model, UserModelOf(parts.plan.spec(), schema));
  model.named_io = parts.plan.schema().named_io();
  UserFiles files;
  MUSTER_ASSIGN_OR_RETURN(files.program, reader.Blob(spec.program()));
  if (spec.has_eval_program()) {
    MUSTER_ASSIGN_OR_RETURN(files.eval_program, reader.Blob(spec.eval_program()));
  }
  const bool exported = IsExported(files.program);
  MUSTER_ASSIGN_OR_RETURN(UserEngineParts made,
                          MakeUserEngine(parts.config.EngineFor(model), std::move(files)));
  model.schema.target.categories = made.classes;
  if (made.engine->couples_rows() && SplitsBatches(parts.plan.spec())) {
    parts.config.notify(
        "a sample's output depends on the other samples of its batch, but each part of a batch "
        "sees only its own. For whole batches, remove resources.workers, train.micro_batch_size "
        "and train.reproducible.");
  }
  const auto script = [&spec, &reader, exported](
                          const Schema& /*columns*/,
                          const Tensors& weights) -> absl::StatusOr<std::string> {
    if (exported) return "";
    MUSTER_ASSIGN_OR_RETURN(const std::string file, reader.Blob(spec.program()));
    return ScriptWithWeights(file, weights);
  };
  return TableModel{std::move(made.engine),
                    {.outputs = model.outputs(), .loss = model.loss},
                    model.batch_size,
                    script,
                    std::move(made.classes)};
}

class TableTask : public Task {
 public:
  TableTask(Parts parts, Schema schema, TableModel model)
      : parts_(std::move(parts)),
        schema_(std::move(schema)),
        model_(std::move(model)),
        scorer_(model_.scored, schema_.target.scale, Inference(model_.batch_rows)) {
    schema_.target.categories = model_.classes;
    plan_.mutable_schema()->mutable_target()->mutable_categories()->Assign(model_.classes.begin(),
                                                                           model_.classes.end());
  }

  const v1::Schema& schema() const override { return plan_.schema(); }

  Engine& engine() override { return *model_.engine; }
  Validator& validator() override { return scorer_; }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& fit) override {
    const v1::Split& split = parts_.plan.train();
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, /*training=*/true));
    if (!fit.by_shards) return Load(split, std::move(runs));
    return parts_.Decorated(
        StreamByShards(std::move(runs), fit.seed, fit.plan.PassOf(fit.plan.steps() - 1) + 1));
  }

  absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) override {
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, /*training=*/false));
    MUSTER_ASSIGN_OR_RETURN(auto samples, Load(split, std::move(runs)));
    return std::make_unique<HeldOutRows>(*model_.engine, std::move(samples), model_.batch_rows);
  }

  absl::StatusOr<std::string> Script(const Tensors& weights) const override {
    return model_.script(schema_, weights);
  }

 private:
  absl::StatusOr<Runs> Open(const v1::Split& split, bool training) const {
    return parts_.reader.Open(split, schema_, SupervisionOf(plan_, training));
  }

  absl::StatusOr<std::unique_ptr<Samples>> Load(const v1::Split& split, Runs runs) const {
    if (split.streamed()) return parts_.Decorated(StreamInOrder(std::move(runs)));
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Samples> samples, RowSamples::Load(runs));
    return parts_.Decorated(std::move(samples));
  }

  Parts parts_;
  v1::JobPlan plan_ = parts_.plan;  // With the model's classes.
  Schema schema_;
  TableModel model_;
  Scorer scorer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Task::ForTable(Parts parts) {
  Schema schema = FromMessage(parts.plan.schema());
  MUSTER_ASSIGN_OR_RETURN(
      TableModel model, (IsUserModel(parts.plan.spec()) ? LoadUsers : LoadBuiltIn)(parts, schema));
  return std::make_unique<TableTask>(std::move(parts), std::move(schema), std::move(model));
}

}  // namespace muster
