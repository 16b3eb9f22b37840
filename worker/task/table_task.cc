#include <algorithm>
#include <utility>

#include "core/wire/messages.h"
#include "core/wire/segments.h"
#include "engine/samples/streamed_samples.h"
#include "engine/train/inference.h"
#include "worker/task/image_config.h"
#include "worker/task/model_factory.h"
#include "worker/task/task.h"

namespace muster {
namespace {

// A held-out split of a table.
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
    const auto take = [&](const Batch& batch, std::span<const float> outputs) -> absl::Status {
      const std::vector<int64_t> shape = engine_.output_shape();
      if (!part.outputs().empty() && !std::ranges::equal(shape, part.shape()))
        MUSTER_RETURN_IF_ERROR(send(std::exchange(part, {})));
      part.mutable_shape()->Assign(shape.begin(), shape.end());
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
            .Run(engine_, *samples_, ShareOf(*samples_, peers.group), peers.stop, take));
    if (!part.outputs().empty()) MUSTER_RETURN_IF_ERROR(send(part));
    return ledger;
  }

 private:
  Engine& engine_;
  std::unique_ptr<Samples> samples_;
  int64_t batch_rows_;
};

// Whether the job itself asks for a batch to be computed in parts.
bool SplitsBatches(const v1::JobSpec& spec) {
  const v1::TrainSpec& train = spec.train();
  return spec.resources().workers().max() > 1 || train.reproducible() ||
         (train.has_micro_batch_size() && train.micro_batch_size() < train.batch_size());
}

// The task of a job whose samples are the rows of a table.
class TableTask : public Task {
 public:
  TableTask(Parts parts, std::unique_ptr<TableModel> model, std::unique_ptr<Engine> engine)
      : parts_(std::move(parts)),
        model_(std::move(model)),
        engine_(std::move(engine)),
        validator_(model_->MakeValidator()) {
    const std::vector<std::string>& classes = model_->schema().target.categories;
    plan_.mutable_schema()->mutable_target()->mutable_categories()->Assign(classes.begin(),
                                                                           classes.end());
    const TableModel::Prediction prediction = model_->prediction();
    plan_.mutable_schema()->clear_output();
    plan_.mutable_schema()->clear_raw_output();
    if (prediction.output) plan_.mutable_schema()->set_output(*prediction.output);
    if (prediction.raw) plan_.mutable_schema()->set_raw_output(true);
  }

  const v1::Schema& schema() const override { return plan_.schema(); }

  const Model& model() const override { return *model_; }
  Engine& engine() override { return *engine_; }
  Validator& validator() override { return *validator_; }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& fit) override {
    MUSTER_ASSIGN_OR_RETURN(auto samples, fit.plan.live() ? LoadLive() : LoadOnce(fit));
    return Finished(std::move(samples), /*training=*/true);
  }

  LiveSamples* live() override { return live_; }

  absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) override {
    MUSTER_ASSIGN_OR_RETURN(auto samples, Load(split, /*training=*/false));
    samples = Finished(std::move(samples), /*training=*/false);
    if (model_->schema().Shape().ragged_lists > 0) {
      samples->batches = split.batches().empty()
                             ? Batches::Even(samples->size(), model_->inference_rows())
                             : FromMessage(split.batches());
    }
    return std::make_unique<HeldOutRows>(*engine_, std::move(samples), model_->inference_rows());
  }

 private:
  absl::StatusOr<Runs> Open(const v1::Split& split, bool training) const {
    return parts_.reader.Open(split, model_->schema(), SupervisionOf(plan_, training));
  }

  absl::StatusOr<std::unique_ptr<Samples>> Load(const v1::Split& split, bool training) const {
    if (parts_.shared != nullptr && !split.streamed()) {
      const auto read = [&]() -> absl::StatusOr<EncodedRows> {
        MUSTER_ASSIGN_OR_RETURN(const Runs runs, Open(split, training));
        return runs.ReadAll();
      };
      MUSTER_ASSIGN_OR_RETURN(auto rows, parts_.shared->Get<EncodedRows>(split, training, read));
      return std::make_unique<RowSamples>(model_->schema().Shape(), std::move(rows));
    }
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, training));
    if (split.streamed()) return StreamInOrder(std::move(runs));
    return RowSamples::Load(runs);
  }

  absl::StatusOr<std::unique_ptr<Samples>> LoadOnce(const FitConfig& fit) const {
    const v1::Split& split = parts_.plan.train();
    if (!fit.by_shards) return Load(split, /*training=*/true);
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, /*training=*/true));
    return StreamByShards(std::move(runs), fit.seed, fit.plan.PassOf(fit.plan.steps() - 1) + 1);
  }

  absl::StatusOr<std::unique_ptr<Samples>> LoadLive() {
    const auto open = [this](const v1::Split& split) {
      // A segment that is held in memory is fetched just once, and would only fill the cache.
      SplitReader reader = parts_.reader;
      reader.caches = split.streamed();
      return reader.Open(split, model_->schema(), SupervisionOf(plan_, /*training=*/true));
    };
    auto samples = std::make_unique<LiveSamples>(
        parts_.plan.spec(), model_->schema().Shape(),
        LiveSamples::Source{std::bind_front(&SplitReader::ListSegments, &parts_.reader), open},
        parts_.reader.stop);
    live_ = samples.get();
    return samples;
  }

  // Adds the stages between the shuffle and the step.
  std::unique_ptr<Samples> Finished(std::unique_ptr<Samples> samples, bool training) const {
    samples = parts_.Decorated(std::move(samples));
    const ImageDecoding images{ImageColumnsOf(plan_.spec().model(), training),
                               parts_.config.engine.seed, parts_.config.loader_threads};
    return images.columns.empty() ? std::move(samples) : DecodeImages(std::move(samples), images);
  }

  Parts parts_;
  v1::JobPlan plan_ = parts_.plan;  // A copy, with the model's classes.
  std::unique_ptr<TableModel> model_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Validator> validator_;
  LiveSamples* live_ = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Task::ForTable(Parts parts) {
  const auto fetch = [&reader = parts.reader](const std::string& digest) {
    return reader.Blob(digest);
  };
  MUSTER_ASSIGN_OR_RETURN(auto model, MakeTableModel(parts.plan, fetch));
  MUSTER_ASSIGN_OR_RETURN(auto engine, model->MakeEngine(parts.config.engine));
  if (parts.config.fit && engine->needs_whole_batches() && SplitsBatches(parts.plan.spec())) {
    return Invalid(
        "train.loss: it is not one mean or sum over samples, so it needs whole batches. Remove "
        "resources.workers, train.micro_batch_size and train.reproducible, or return a loss for "
        "each sample.");
  }
  if (engine->couples_rows() && SplitsBatches(parts.plan.spec())) {
    parts.config.engine.notify(
        "a sample's output depends on the other samples of its batch, but each part of a batch "
        "sees only its own. For whole batches, remove resources.workers, train.micro_batch_size "
        "and train.reproducible.");
  }
  return std::make_unique<TableTask>(std::move(parts), std::move(model), std::move(engine));
}

}  // namespace muster
