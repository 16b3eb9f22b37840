#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "coordinator/spec/forecaster_rules.h"
#include "coordinator/spec/series_rules.h"
#include "core/base/limits.h"
#include "core/series/direct_layout.h"
#include "core/wire/series.h"

namespace muster {
namespace {

// A default context is no longer than this, unless the horizon is.
constexpr int kLongestUsualContext = 400;

// Smoothing a longer history for each window would take most of the time.
constexpr int kMostUsuallySmoothed = 1500;

int LongSeason(const TrainingSeries& train) {
  return train.frequency ? train.frequency->LongSeason(train.season) : 0;
}

// Whole seasons and long seasons, as far back as `reach`.
std::set<int> SeasonalLags(const TrainingSeries& train, int64_t reach) {
  constexpr int kMostSeasons = 7;
  constexpr int kMostLongSeasons = 3;
  std::set<int> lags;
  const auto add = [&](int period, int most) {
    for (int64_t times = 1; period > 1 && times <= most && times * period <= reach; ++times)
      lags.insert(static_cast<int>(times * period));
  };
  add(train.season, kMostSeasons);
  add(LongSeason(train), kMostLongSeasons);
  return lags;
}

class Direct : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    ResolveLayers({.hidden = 128, .layers = 2, .dropout = 0.2}, model, rules);
    ResolveQuantiles(model, rules);
    ResolveLags("model.seasonal_lags", *model.mutable_seasonal_lags(), rules);
    const bool alone = !HasCovariates(spec.data());
    if (!model.has_reverse()) model.set_reverse(alone ? 0.3 : 0);
    if (!model.has_mirror()) model.set_mirror(0);
    for (const auto& [key, share] :
         {std::pair("model.reverse", model.reverse()), {"model.mirror", model.mirror()}}) {
      rules.BelowOne(key, share);
      rules.OnlyFor(key, share > 0, alone, "series without past or future covariates");
    }
    if (!model.has_shocks()) model.set_shocks(0.04);
    rules.BelowOne("model.shocks", model.shocks());
    v1::TrainSpec& train = *spec.mutable_train();
    rules.Require(!train.has_loss(), "train.loss",
                  "does not apply to direct, whose loss is the quantile loss");
    v1::OptimizerSpec& optimizer = *train.mutable_optimizer();
    if (!optimizer.has_type()) optimizer.set_type("adamw");
    if (!optimizer.has_lr()) optimizer.set_lr(0.005);
    if (optimizer.type() == "adamw" && !optimizer.has_weight_decay())
      optimizer.set_weight_decay(0.3);
    if (optimizer.type() != "sgd" && optimizer.betas().empty()) {
      for (const double beta : {0.9, 0.95}) optimizer.add_betas(beta);
    }
    if (!train.has_batch_size()) train.set_batch_size(32);
    if (!train.has_clip_norm()) train.set_clip_norm(1);
    if (train.has_scheduler()) return;
    train.mutable_scheduler()->set_type("linear");
    train.mutable_scheduler()->set_warmup(0.05);
  }

  absl::Status FitWindows(const TrainingSeries& train, v1::ModelSpec& model) const override {
    // A forecast would use untrained weights for inputs that training hardly sees, so the defaults
    // look back only as far as the longer series allow.
    const int64_t length = train.LengthAt(0.75);
    const int64_t reach = std::max(length * 3 / 5, std::min<int64_t>(train.season, length * 4 / 5));
    const int horizon = model.prediction_length();
    if (!model.has_context_length()) {
      const int week = LongSeason(train) <= kLongestUsualContext ? LongSeason(train) : 0;
      const int wanted = std::min(std::max({3 * horizon, 3 * train.season, week, 16}),
                                  std::max(horizon, kLongestUsualContext));
      model.set_context_length(static_cast<int>(std::clamp<int64_t>(reach, 2, wanted)));
    }
    if (!model.has_scale_length()) model.set_scale_length(model.context_length());
    if (!model.has_smoothed()) {
      const WindowSpec shape{
          .horizon = horizon, .season = train.season, .long_season = LongSeason(train)};
      model.set_smoothed(std::min<int64_t>(length, shape.SmoothedPoints()) <= kMostUsuallySmoothed);
    }
    if (!model.seasonal_lags().empty())
      return CheckLongestLag("model.seasonal_lags", *model.seasonal_lags().rbegin(), train);
    for (const int lag : SeasonalLags(train, std::min<int64_t>(reach, kMaxLag)))
      model.add_seasonal_lags(lag);
    return absl::OkStatus();
  }

  void ChooseHead(const TrainingSeries& train, v1::ModelSpec& /*model*/, v1::SeriesSchema& schema,
                  std::vector<std::string>& /*notices*/) const override {
    FitCounts(train, schema);
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    const v1::ModelSpec& model = plan.spec().model();
    const WindowSpec windows = WindowSpecOf(plan.spec(), plan.schema());
    const DirectLayout layout(windows);
    if (int64_t{layout.horizon} * layout.step_inputs > kMaxWindowValues) {
      return Invalid("model.prediction_length: a window's inputs have over ", kMaxWindowValues,
                     " values, which is the limit");
    }
    const int64_t parameters = layout.Weights(model.hidden(0), model.layers()) +
                               int64_t{windows.schema.Shape().embedded_slots} * kEmbeddingSize;
    if (parameters <= kMaxParameters) return absl::OkStatus();
    return Invalid("model.hidden: with these lengths, it gives about ", parameters,
                   " parameters; the limit is ", kMaxParameters);
  }

  void FitLength(int64_t samples, v1::TrainSpec& train) const override {
    SetDraws(DirectDraws(static_cast<double>(samples)), samples, train);
  }
};

}  // namespace

double DirectDraws(double windows) {
  return std::min({4 * windows + 800, 700 * std::sqrt(windows), 1e6});
}

std::unique_ptr<ModelRules> DirectRules() { return std::make_unique<Direct>(); }

}  // namespace muster
