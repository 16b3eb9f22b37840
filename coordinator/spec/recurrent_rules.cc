#include "coordinator/spec/recurrent_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "coordinator/spec/series_rules.h"
#include "core/base/limits.h"
#include "core/wire/series.h"

namespace muster {
namespace {

constexpr int kMaxLags = 1000;
constexpr int kMaxHidden = 4096;
constexpr int kMaxRecurrentLayers = 32;
constexpr int kMaxPaths = 10'000;
constexpr int64_t kMaxWindowValues = int64_t{1} << 24;

struct LayerDefaults {
  int hidden;
  int layers;
  double dropout;
};

void ResolveLayers(const LayerDefaults& defaults, v1::ModelSpec& model, Rules& rules) {
  if (!model.has_cell()) model.set_cell("lstm");
  rules.OneOf("model.cell", model.cell(), {"rnn", "lstm", "gru"});
  if (model.hidden().empty()) model.add_hidden(defaults.hidden);
  rules.Require(model.hidden_size() == 1, "model.hidden",
                "is one number for a forecaster. For more layers of that width, set model.layers.");
  rules.Between("model.hidden", model.hidden(0), 1, kMaxHidden);
  if (!model.has_layers()) model.set_layers(defaults.layers);
  rules.Between("model.layers", model.layers(), 1, kMaxRecurrentLayers);
  if (!model.has_dropout()) model.set_dropout(defaults.dropout);
  rules.BelowOne("model.dropout", static_cast<float>(model.dropout()));
}

void ResolveDistribution(v1::ModelSpec& model, Rules& rules) {
  if (model.has_distribution()) {
    rules.OneOf("model.distribution", model.distribution(),
                {"student_t", "normal", "negative_binomial"});
  }
  if (!model.has_paths()) model.set_paths(100);
  rules.Between("model.paths", model.paths(), 1, kMaxPaths);
  if (model.quantiles().empty()) {
    for (const double level : {0.1, 0.5, 0.9}) model.add_quantiles(level);
  }
  rules.Require(model.quantiles_size() <= 999, "model.quantiles", "has over 999 levels");
  std::ranges::sort(*model.mutable_lags());
  rules.Require(model.lags_size() <= kMaxLags, "model.lags", "has over ", kMaxLags, " lags");
  for (const int lag : model.lags()) rules.Between("model.lags", lag, 1, kMaxLag);
  rules.Require(std::ranges::adjacent_find(model.lags()) == model.lags().end(), "model.lags",
                "lists a lag twice");
  for (const double level : model.quantiles()) {
    rules.Require(level > 0 && level < 1, "model.quantiles", "must be above 0 and below 1, not ",
                  level);
    rules.Require(std::ranges::count(model.quantiles(), level) <= 1, "model.quantiles", "lists ",
                  level, " twice");
  }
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

// Values that are not whole are modelled as counts of a unit, which is chosen so that a typical
// value has this many.
constexpr double kCountsInAnAmount = 8;

// How often a series is zero, and how often it leaves zero.
struct ZeroPattern {
  double points = 0;
  double zeros = 0;
  double starts = 0;  // Values above zero that follow a zero.
  double sum = 0;
  bool whole = true;

  explicit ZeroPattern(std::span<const double> values) {
    double last = 1;
    for (const double value : values) {
      if (std::isnan(value)) continue;
      ++points;
      zeros += value == 0 ? 1 : 0;
      starts += std::exchange(last, value) == 0 && value > 0 ? 1 : 0;
      sum += value;
      whole &= value == std::floor(value);
    }
  }

  // Whether zeros are common and scattered. Any head predicts well enough those that come in long
  // stretches, as at night.
  bool IsIntermittent() const {
    return zeros >= 0.3 * points && starts >= 2 && starts >= 0.2 * (points - zeros);
  }
};

class Rnn : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    if (!model.has_scale_length()) model.set_scale_length(0);
    ResolveLayers({.hidden = 32, .layers = 1, .dropout = 0}, model, rules);
    if (!spec.train().has_loss()) spec.mutable_train()->set_loss("mse");
    rules.OneOf("train.loss", spec.train().loss(), {"mse", "mae", "huber"});
  }

  absl::Status FitWindows(const TrainingSeries& /*train*/, v1::ModelSpec& model) const override {
    if (!model.has_training_length()) {
      model.set_training_length(model.context_length() + model.prediction_length() - 1);
    }
    return absl::OkStatus();
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    return CheckForecasterSize(plan.spec().model(), WindowSpecOf(plan.spec(), plan.schema()));
  }
};

class DeepAr : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    ResolveLayers({.hidden = 40, .layers = 2, .dropout = 0.1}, *spec.mutable_model(), rules);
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
    if (!model.has_scale_length()) {
      // The default spans a week of hours, a day of minutes, or two years of months.
      const bool within_days = train.frequency && train.frequency->Seconds() < kWeek;
      const int seasons = within_days ? std::clamp(300 / train.season, 1, 7) : 2;
      model.set_scale_length(std::max(model.context_length(), seasons * train.season));
    }
    int64_t longest = 0;
    for (const auto values : train.targets)
      longest = std::max<int64_t>(longest, std::ssize(values));
    if (model.lags().empty()) {
      // A lag that training hardly sees is left out, since a forecast would use its untrained
      // weights.
      for (const int lag : DefaultLags(train.frequency, train.season)) {
        if (lag == 1 || int64_t{5} * lag <= 4 * longest) model.add_lags(lag);
      }
    }
    const int lag = *model.lags().rbegin();
    if (lag == 1 || lag < longest) return absl::OkStatus();
    return Invalid("model.lags: ", lag, " reaches beyond the longest training series, which has ",
                   Count(longest, "point"));
  }

  // A Student's t collapses onto zero where many values are zero, so such series are taken as
  // counts.
  void ChooseHead(const TrainingSeries& train, v1::ModelSpec& model, v1::SeriesSchema& schema,
                  std::vector<std::string>& notices) const override {
    if (model.has_distribution()) return;
    model.set_distribution("student_t");
    if (!schema.nonnegative()) return;
    bool whole = true;
    std::vector<double> amounts;  // The mean value above zero of each intermittent series.
    for (const std::span<const double> values : train.targets) {
      const ZeroPattern demand(values);
      whole &= demand.whole;
      if (demand.IsIntermittent()) amounts.push_back(demand.sum / (demand.points - demand.zeros));
    }
    // Whole numbers lose little by a negative binomial head, so a few intermittent series are
    // enough to choose it. It rounds other values, so then half the series must be intermittent.
    if (amounts.empty() || amounts.size() * (whole ? 20 : 2) < train.targets.size()) return;
    model.set_distribution("negative_binomial");
    std::ranges::sort(amounts);
    schema.set_count_unit(whole ? 1 : amounts[amounts.size() / 10] / kCountsInAnAmount);
    notices.push_back(absl::StrCat(amounts.size(), " of the ", train.targets.size(),
                                   " series are often zero, so model.distribution is "
                                   "negative_binomial"));
  }

  bool IsFitted(const v1::ModelSpec& model) const override { return model.has_distribution(); }

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    return CheckForecasterSize(plan.spec().model(), WindowSpecOf(plan.spec(), plan.schema()));
  }
};

}  // namespace

std::unique_ptr<ModelRules> RnnRules() { return std::make_unique<Rnn>(); }
std::unique_ptr<ModelRules> DeepArRules() { return std::make_unique<DeepAr>(); }

}  // namespace muster
