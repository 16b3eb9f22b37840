// The rules of the two types of forecaster that belong to searches: `auto` and `ensemble`.

#include "coordinator/spec/forecaster_rules.h"
#include "coordinator/spec/series_rules.h"
#include "core/wire/search.h"

namespace muster {
namespace {

// Its keys are those by which the data is prepared for both kinds of trial.
class AutoSeries : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    rules.Require(!spec.train().has_loss(), "train.loss", "does not apply to auto on series");
    v1::JobSpec trial = spec;
    DeepArRules()->Resolve(trial, rules);
    v1::ModelSpec& model = *spec.mutable_model();
    *model.mutable_lags() = trial.model().lags();
    *model.mutable_quantiles() = trial.model().quantiles();
    ResolveLags("model.seasonal_lags", *model.mutable_seasonal_lags(), rules);
  }

  absl::Status FitWindows(const TrainingSeries& train, v1::ModelSpec& model) const override {
    v1::ModelSpec deepar = model;
    deepar.clear_context_length();
    MUSTER_RETURN_IF_ERROR(DeepArRules()->FitWindows(train, deepar));
    model.set_scale_length(deepar.scale_length());
    *model.mutable_lags() = deepar.lags();
    return DirectRules()->FitWindows(train, model);
  }

  void ChooseHead(const TrainingSeries& train, v1::ModelSpec& model, v1::SeriesSchema& schema,
                  std::vector<std::string>& notices) const override {
    DeepArRules()->ChooseHead(train, model, schema, notices);
  }

  absl::Status FitToSchema(v1::JobPlan& /*plan*/) const override { return absl::OkStatus(); }
};

// Its spec comes from a model.json, which anyone may edit.
class SeriesEnsemble : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    rules.Require(!model.members().empty(), "model.type", "only a search makes an ensemble");
    rules.Positive("model.interval_factor", model.interval_factor());
    ResolveQuantiles(model, rules);
    for (v1::EnsembleMember& member : *model.mutable_members()) {
      const v1::ModelSpec& own = member.model();
      if (!IsLocal(own)) rules.OneOf("model.members", own.type(), {"direct", "deepar"});
      rules.Positive("model.members", member.weight());
      rules.Require(own.prediction_length() == model.prediction_length() && own.members().empty() &&
                        own.has_context_length() && own.has_scale_length(),
                    "model.members", "one does not fit the ensemble");
      CheckWindowLengths(own, rules);
      if (!rules.status().ok()) return;
      if (IsLocal(own)) continue;
      v1::JobSpec alone;
      *alone.mutable_model() = own;
      RulesOf(alone)->Resolve(alone, rules);
      *member.mutable_model() = alone.model();
    }
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    v1::JobPlan alone = plan;
    for (const v1::EnsembleMember& member : plan.spec().model().members()) {
      if (IsLocal(member.model())) continue;
      *alone.mutable_spec()->mutable_model() = member.model();
      MUSTER_RETURN_IF_ERROR(RulesOf(alone.spec())->FitToSchema(alone));
    }
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<ModelRules> AutoSeriesRules() { return std::make_unique<AutoSeries>(); }
std::unique_ptr<ModelRules> SeriesEnsembleRules() { return std::make_unique<SeriesEnsemble>(); }

}  // namespace muster
