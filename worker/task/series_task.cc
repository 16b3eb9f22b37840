#include <optional>
#include <utility>

#include "worker/task/held_out_windows.h"
#include "worker/task/model_factory.h"
#include "worker/task/task.h"

namespace muster {
namespace {

// The task of a forecasting job, whose samples are windows of series.
class SeriesTask : public Task {
 public:
  SeriesTask(Parts parts, std::unique_ptr<ForecastModel> model, std::unique_ptr<Engine> engine)
      : parts_(std::move(parts)),
        model_(std::move(model)),
        engine_(std::move(engine)),
        validator_(model_->MakeValidator()) {}

  const v1::Schema& schema() const override { return parts_.plan.schema(); }
  const Model& model() const override { return *model_; }
  Engine& engine() override { return *engine_; }
  Validator& validator() override { return *validator_; }

  absl::StatusOr<std::unique_ptr<Samples>> LoadTraining(const FitConfig& /*fit*/) override {
    MUSTER_ASSIGN_OR_RETURN(auto points, Load(parts_.plan.train()));
    return parts_.Decorated(
        model_->MakeSamples(training_.emplace(spec_, std::move(points)), WindowUse::kTraining));
  }

  absl::StatusOr<std::unique_ptr<HeldOut>> LoadHeldOut(const v1::Split& split) override {
    MUSTER_ASSIGN_OR_RETURN(auto points, Load(split));
    return std::make_unique<HeldOutWindows>(parts_, *model_, *engine_,
                                            Windows(spec_, std::move(points)));
  }

 private:
  absl::StatusOr<std::shared_ptr<const SeriesPoints>> Load(const v1::Split& split) const {
    const auto load = [&] { return parts_.reader.LoadSeries(split, spec_); };
    if (parts_.shared != nullptr)
      return parts_.shared->Get<SeriesPoints>(split, /*training=*/false, load);
    MUSTER_ASSIGN_OR_RETURN(SeriesPoints points, load());
    return std::make_shared<const SeriesPoints>(std::move(points));
  }

  Parts parts_;
  std::unique_ptr<ForecastModel> model_;
  const WindowSpec& spec_ = model_->windows();
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Validator> validator_;
  std::optional<Windows> training_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Task>> Task::ForSeries(Parts parts) {
  MUSTER_ASSIGN_OR_RETURN(auto model, MakeForecastModel(parts.plan, parts.plan.spec().model()));
  MUSTER_ASSIGN_OR_RETURN(auto engine, model->MakeEngine(parts.config.engine));
  return std::make_unique<SeriesTask>(std::move(parts), std::move(model), std::move(engine));
}

}  // namespace muster
