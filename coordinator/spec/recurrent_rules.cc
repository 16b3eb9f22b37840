#include <algorithm>
#include <cmath>

#include "coordinator/spec/forecaster_rules.h"
#include "coordinator/spec/series_rules.h"
#include "core/base/limits.h"
#include "core/wire/series.h"

namespace muster {
namespace {

constexpr int kMaxPaths = 10'000;

void ResolveCells(const LayerDefaults& defaults, v1::ModelSpec& model, Rules& rules) {
  if (!model.has_cell()) model.set_cell("lstm");
  rules.OneOf("model.cell", model.cell(), {"rnn", "lstm", "gru"});
  ResolveLayers(defaults, model, rules);
}

void ResolveDistribution(v1::ModelSpec& model, Rules& rules) {
  if (model.has_distribution()) {
    rules.OneOf("model.distribution", model.distribution(),
                {"student_t", "normal", "negative_binomial"});
  }
  if (!model.has_paths()) model.set_paths(100);
  rules.Between("model.paths", model.paths(), 1, kMaxPaths);
  ResolveQuantiles(model, rules);
  ResolveLags("model.lags", *model.mutable_lags(), rules);
}

void FitRecurrentContext(const TrainingSeries& train, v1::ModelSpec& model) {
  if (!model.has_context_length())
    model.set_context_length(RecurrentContext(model.prediction_length(), train.season));
}

absl::Status CheckForecasterSize(const v1::ModelSpec& model, const WindowSpec& windows) {
  const InputShape shape = windows.schema.Shape();
  const int64_t inputs = windows.Inputs() + shape.embedded_inputs();
  const int64_t steps = std::max(windows.training_steps, windows.ForecastShape().steps);
  if (steps * inputs > kMaxWindowValues ||
      int64_t{windows.horizon} * model.paths() > kMaxWindowValues) {
    return Invalid("model.prediction_length: a window's inputs, or its paths, have over ",
                   kMaxWindowValues, " values, which is the limit");
  }
  const int64_t hidden = model.hidden(0);
  const int64_t parameters = 4 * hidden * (inputs + (2 * model.layers() - 1) * hidden) +
                             int64_t{shape.embedded_slots} * kEmbeddingSize;
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives about ", parameters, " parameters; the limit is ",
                 kMaxParameters);
}

class Recurrent : public ModelRules {
 public:
  absl::Status FitToSchema(v1::JobPlan& plan) const final {
    return CheckForecasterSize(plan.spec().model(), WindowSpecOf(plan.spec(), plan.schema()));
  }

  void FitLength(int64_t samples, v1::TrainSpec& train) const final {
    SetDraws(RecurrentDraws(static_cast<double>(samples)), samples, train);
  }
};

class Rnn : public Recurrent {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    if (!model.has_scale_length()) model.set_scale_length(0);
    ResolveCells({.hidden = 32, .layers = 1, .dropout = 0}, model, rules);
    if (!spec.train().has_loss()) spec.mutable_train()->set_loss("mse");
    rules.OneOf("train.loss", spec.train().loss(), {"mse", "mae", "huber"});
  }

  absl::Status FitWindows(const TrainingSeries& train, v1::ModelSpec& model) const override {
    FitRecurrentContext(train, model);
    if (!model.has_training_length()) {
      model.set_training_length(model.context_length() + model.prediction_length() - 1);
    }
    return absl::OkStatus();
  }
};

class DeepAr : public Recurrent {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    ResolveCells({.hidden = 40, .layers = 2, .dropout = 0.1}, *spec.mutable_model(), rules);
    ResolveDistribution(*spec.mutable_model(), rules);
    v1::TrainSpec& train = *spec.mutable_train();
    rules.Require(!train.has_loss(), "train.loss",
                  "does not apply to deepar, whose loss is that of model.distribution");
    if (!train.optimizer().has_lr()) train.mutable_optimizer()->set_lr(0.003);
    if (!train.has_clip_norm()) train.set_clip_norm(10);
    if (train.has_scheduler()) return;
    train.mutable_scheduler()->set_type("cosine");
    train.mutable_scheduler()->set_per("step");
  }

  absl::Status FitWindows(const TrainingSeries& train, v1::ModelSpec& model) const override {
    FitRecurrentContext(train, model);
    if (!model.has_scale_length()) {
      // The default spans a week of hours, a day of minutes, or two years of months.
      const bool within_days = train.frequency && train.frequency->Seconds() < kWeek;
      const int seasons = within_days ? std::clamp(300 / train.season, 1, 7) : 2;
      model.set_scale_length(std::max(model.context_length(), seasons * train.season));
    }
    const int64_t longest = train.LengthAt(1);
    if (model.lags().empty()) {
      // A lag that training hardly sees is left out, since a forecast would use its untrained
      // weights.
      for (const int lag : DefaultLags(train.frequency, train.season)) {
        if (lag == 1 || int64_t{5} * lag <= 4 * longest) model.add_lags(lag);
      }
    }
    return CheckLongestLag("model.lags", *model.lags().rbegin(), train);
  }

  // A Student's t collapses onto zero where many values are zero, so such series are taken as
  // counts.
  void ChooseHead(const TrainingSeries& train, v1::ModelSpec& model, v1::SeriesSchema& schema,
                  std::vector<std::string>& notices) const override {
    if (model.has_distribution()) return;
    const size_t intermittent = FitCounts(train, schema);
    model.set_distribution(intermittent == 0 ? "student_t" : "negative_binomial");
    if (intermittent == 0) return;
    notices.push_back(absl::StrCat(intermittent, " of the ", train.targets.size(),
                                   " series are often zero, so model.distribution is "
                                   "negative_binomial"));
  }

  bool IsFitted(const v1::ModelSpec& model) const override { return model.has_distribution(); }
};

}  // namespace

int RecurrentContext(int horizon, int season) {
  return std::max({horizon, std::min(season, 24), 8});
}

double RecurrentDraws(double windows) {
  return std::min({6 * windows + 2500, 500 * std::sqrt(windows), 1e6});
}

std::unique_ptr<ModelRules> RnnRules() { return std::make_unique<Rnn>(); }
std::unique_ptr<ModelRules> DeepArRules() { return std::make_unique<DeepAr>(); }

}  // namespace muster
