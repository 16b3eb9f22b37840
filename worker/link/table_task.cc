#include <utility>

#include "core/wire/messages.h"
#include "worker/engine/fused_engine.h"
#include "worker/engine/streamed_samples.h"
#include "worker/engine/torch_engine.h"
#include "worker/engine/torchscript_export.h"
#include "worker/link/task.h"

namespace muster {
namespace {

class HeldOutRows : public Task::HeldOut {
 public:
  HeldOutRows(Engine& engine, std::unique_ptr<Samples> samples)
      : engine_(engine), samples_(std::move(samples)) {}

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
        Inference().Run(engine_, *samples_, ShareOf(samples_->size(), peers.group), peers.stop,
                        take));
    if (!part.outputs().empty()) MUSTER_RETURN_IF_ERROR(send(part));
    return ledger;
  }

 private:
  Engine& engine_;
  std::unique_ptr<Samples> samples_;
};

class TableTask : public Task {
 public:
  TableTask(Parts parts, Schema schema, ModelConfig model, std::unique_ptr<Engine> engine)
      : parts_(std::move(parts)),
        schema_(std::move(schema)),
        model_(std::move(model)),
        engine_(std::move(engine)),
        scorer_(model_, schema_.target.scale) {}

  Engine& engine() override { return *engine_; }
  Validator& validator() override { return scorer_; }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& fit) override {
    const v1::Split& split = parts_.plan.train();
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, /*training=*/true));
    if (!fit.by_lanes) return Load(split, std::move(runs));
    return parts_.Decorated(
        StreamByLanes(std::move(runs), fit.seed, fit.plan.PassOf(fit.plan.steps() - 1) + 1));
  }

  absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) override {
    MUSTER_ASSIGN_OR_RETURN(Runs runs, Open(split, /*training=*/false));
    MUSTER_ASSIGN_OR_RETURN(auto samples, Load(split, std::move(runs)));
    return std::make_unique<HeldOutRows>(*engine_, std::move(samples));
  }

  absl::StatusOr<std::string> Script(const Tensors& weights) const override {
    return ToTorchScript(schema_, model_, weights);
  }

 private:
  absl::StatusOr<Runs> Open(const v1::Split& split, bool training) const {
    return parts_.reader.Open(split, schema_, SupervisionOf(parts_.plan, training));
  }

  absl::StatusOr<std::unique_ptr<Samples>> Load(const v1::Split& split, Runs runs) const {
    if (split.streamed()) return parts_.Decorated(StreamInOrder(std::move(runs)));
    MUSTER_ASSIGN_OR_RETURN(std::unique_ptr<Samples> samples, RowSamples::Load(runs));
    return parts_.Decorated(std::move(samples));
  }

  Parts parts_;
  Schema schema_;
  ModelConfig model_;
  std::unique_ptr<Engine> engine_;
  Scorer scorer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Task::ForTable(Parts parts) {
  Schema schema = FromMessage(parts.plan.schema());
  MUSTER_ASSIGN_OR_RETURN(ModelConfig model, TableModelOf(parts.plan.spec(), schema));
  const EngineConfig config = parts.config.EngineFor(model);
  const Kernels* kernels = parts.config.kernels;
  MUSTER_ASSIGN_OR_RETURN(auto engine, kernels != nullptr ? MakeFusedEngine(config, *kernels)
                                                          : MakeTorchEngine(config));
  return std::make_unique<TableTask>(std::move(parts), std::move(schema), std::move(model),
                                     std::move(engine));
}

}  // namespace muster
