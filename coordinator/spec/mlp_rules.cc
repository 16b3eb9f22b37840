#include "coordinator/spec/mlp_rules.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/limits.h"
#include "core/wire/messages.h"
#include "core/wire/segments.h"

namespace muster {
namespace {

constexpr int kMaxWidth = 65'536;
constexpr int kMaxHiddenLayers = 256;
constexpr int kMaxFrequencies = 256;
constexpr double kMaxFrequencyScale = 100;

absl::Status CheckMlpSize(const v1::JobPlan& plan) {
  const int64_t parameters = MlpParameters(plan.spec().model(), FromMessage(plan.schema()));
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives ", parameters, " parameters; the limit is ", kMaxParameters);
}

void CheckLayers(const v1::ModelSpec& model, Rules& rules) {
  rules.Require(model.hidden_size() <= kMaxHiddenLayers, "model.hidden", "has over ",
                kMaxHiddenLayers, " layers");
  for (const int width : model.hidden()) rules.Between("model.hidden", width, 1, kMaxWidth);
  rules.BelowOne("model.dropout", static_cast<float>(model.dropout()));
}

class Linear : public ModelRules {
 public:
  // Robust scaling clips its values, which would make the model nonlinear.
  void ResolveData(v1::JobSpec& spec, Rules& /*rules*/) const override {
    if (!spec.data().has_scale()) spec.mutable_data()->set_scale("standard");
  }

  void Resolve(v1::JobSpec& /*spec*/, Rules& /*rules*/) const override {}

  absl::Status FitToSchema(v1::JobPlan& plan) const override { return CheckMlpSize(plan); }
};

class Mlp : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    if (model.hidden().empty()) model.mutable_hidden()->Resize(2, 64);
    if (!model.has_activation()) model.set_activation("relu");
    rules.OneOf("model.activation", model.activation(),
                {"relu", "gelu", "tanh", "sigmoid", "silu", "selu"});
    if (!model.has_dropout()) model.set_dropout(0);
    CheckLayers(model, rules);
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override { return CheckMlpSize(plan); }
};

class Tabular : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    v1::ModelSpec& model = *spec.mutable_model();
    if (model.hidden().empty()) model.mutable_hidden()->Resize(3, 128);
    if (!model.has_activation()) model.set_activation("selu");
    rules.OneOf("model.activation", model.activation(), {"selu", "silu", "gelu"});
    if (!model.has_dropout()) model.set_dropout(0.15);
    CheckLayers(model, rules);
    if (!model.has_bins()) model.set_bins(32);
    rules.Between("model.bins", model.bins(), 0, kMostBins);
    if (!model.has_frequencies()) model.set_frequencies(8);
    rules.Between("model.frequencies", model.frequencies(), 0, kMaxFrequencies);
    if (!model.has_frequency_scale()) model.set_frequency_scale(0.1);
    rules.Require(model.frequency_scale() > 0 && model.frequency_scale() <= kMaxFrequencyScale,
                  "model.frequency_scale", "must be above 0 and at most ", kMaxFrequencyScale,
                  ", not ", model.frequency_scale());
    ResolveRecipe(spec, rules);
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override { return CheckMlpSize(plan); }

  void FitLength(int64_t samples, v1::TrainSpec& train) const override {
    train.set_epochs(std::llround(UsualPasses(static_cast<double>(samples))));
  }

 protected:
  static void ResolveRecipe(v1::JobSpec& spec, Rules& rules) {
    rules.Require(spec.data().scale() == "robust", "data.scale", spec.model().type(),
                  " needs numbers on the robust scale; remove it");
    v1::TrainSpec& train = *spec.mutable_train();
    v1::OptimizerSpec& optimizer = *train.mutable_optimizer();
    if (!optimizer.has_type()) optimizer.set_type("adamw");
    if (!optimizer.has_lr()) optimizer.set_lr(0.1);
    if (optimizer.type() == "adamw" && !optimizer.has_weight_decay())
      optimizer.set_weight_decay(0.02);
    if (optimizer.type() != "sgd" && optimizer.betas().empty()) {
      optimizer.add_betas(0.9);
      optimizer.add_betas(0.95);
    }
    if (!train.has_batch_size()) train.set_batch_size(256);
    if (!train.has_keep_best() && spec.data().has_validation()) train.set_keep_best("loss");
    // A live source may not tell how many steps a schedule would have to span.
    if (!train.has_scheduler() &&
        (!IsLive(spec) || train.has_max_steps() || train.has_steps_per_epoch()))
      train.mutable_scheduler()->set_type("linear");
    if (train.has_scheduler() || spec.data().read() != kReadEachPass) return;
    train.mutable_scheduler()->set_type("linear");
    train.mutable_scheduler()->set_per("epoch");
  }
};

class Auto : public Tabular {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override { ResolveRecipe(spec, rules); }
};

// Its spec comes from a model.json, which anyone may edit.
class Ensemble : public ModelRules {
 public:
  void Resolve(v1::JobSpec& spec, Rules& rules) const override {
    rules.Require(!spec.model().members().empty(), "model.type", "only a search makes an ensemble");
    for (v1::EnsembleMember& member : *spec.mutable_model()->mutable_members()) {
      const std::string& type = member.model().type();
      rules.OneOf("model.members", type, {"linear", "mlp", "tabular"});
      rules.Positive("model.members", member.weight());
      if (!rules.status().ok()) return;
      v1::JobSpec alone;
      *alone.mutable_model() = member.model();
      alone.mutable_data()->set_scale(spec.data().scale());
      RulesOf(alone)->Resolve(alone, rules);
      *member.mutable_model() = alone.model();
    }
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    const Schema schema = FromMessage(plan.schema());
    for (const v1::EnsembleMember& member : plan.spec().model().members()) {
      if (MlpParameters(member.model(), schema) > kMaxParameters)
        return Invalid("model.members: one has over ", kMaxParameters, " parameters");
    }
    return absl::OkStatus();
  }
};

}  // namespace

double UsualPasses(double rows) { return std::clamp(1e6 / rows, 20.0, 200.0); }

int64_t MlpParameters(const v1::ModelSpec& model, const Schema& schema) {
  const InputShape shape = schema.Shape();
  int64_t inputs = shape.inputs();
  int64_t parameters = int64_t{shape.embedded_slots} * kEmbeddingSize;
  if (model.has_frequencies()) {
    const int64_t sums = int64_t{shape.numbers} * kNumberEmbeddingSize;
    inputs += sums;
    parameters += sums * (model.frequencies() + model.bins());
  }
  for (const int width : model.hidden()) parameters += (std::exchange(inputs, width) + 1) * width;
  return parameters + (inputs + 1) * schema.outputs();
}

std::unique_ptr<ModelRules> TabularRules() { return std::make_unique<Tabular>(); }
std::unique_ptr<ModelRules> AutoRules() { return std::make_unique<Auto>(); }
std::unique_ptr<ModelRules> EnsembleRules() { return std::make_unique<Ensemble>(); }
std::unique_ptr<ModelRules> LinearRules() { return std::make_unique<Linear>(); }
std::unique_ptr<ModelRules> MlpRules() { return std::make_unique<Mlp>(); }

}  // namespace muster
