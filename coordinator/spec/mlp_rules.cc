#include "coordinator/spec/mlp_rules.h"

#include <utility>

#include "core/base/limits.h"
#include "core/wire/messages.h"

namespace muster {
namespace {

constexpr int kMaxWidth = 65'536;
constexpr int kMaxHiddenLayers = 256;

absl::Status CheckMlpSize(const v1::JobPlan& plan) {
  const Schema schema = FromMessage(plan.schema());
  const InputShape shape = schema.Shape();
  int64_t inputs = shape.inputs();
  int64_t parameters = int64_t{shape.embedded_slots} * kEmbeddingSize;
  for (const int width : plan.spec().model().hidden()) {
    parameters += (std::exchange(inputs, width) + 1) * width;
  }
  parameters += (inputs + 1) * schema.outputs();
  if (parameters <= kMaxParameters) return absl::OkStatus();
  return Invalid("model.hidden: gives ", parameters, " parameters; the limit is ", kMaxParameters);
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
    rules.Require(model.hidden_size() <= kMaxHiddenLayers, "model.hidden", "has over ",
                  kMaxHiddenLayers, " layers");
    for (const int width : model.hidden()) rules.Between("model.hidden", width, 1, kMaxWidth);
    if (!model.has_activation()) model.set_activation("relu");
    rules.OneOf("model.activation", model.activation(), {"relu", "gelu", "tanh", "sigmoid"});
    if (!model.has_dropout()) model.set_dropout(0);
    rules.BelowOne("model.dropout", static_cast<float>(model.dropout()));
  }

  absl::Status FitToSchema(v1::JobPlan& plan) const override { return CheckMlpSize(plan); }
};

}  // namespace

std::unique_ptr<ModelRules> LinearRules() { return std::make_unique<Linear>(); }
std::unique_ptr<ModelRules> MlpRules() { return std::make_unique<Mlp>(); }

}  // namespace muster
