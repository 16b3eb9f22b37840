#include "coordinator/spec/user_model_rules.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "coordinator/spec/image_rules.h"
#include "core/base/limits.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

constexpr int kMaxDimensions = 8;

// Labels that were padded with 0 would be trained on as if they were of that class.
constexpr const char* kLabelsNeedPad =
    " holds labels in lists of any length, so it needs a pad that the model's loss ignores, such "
    "as pad: -100";

void ResolveShape(const std::string& key, v1::ModelInput& input, Rules& rules) {
  rules.Require(input.shape_size() <= kMaxDimensions, key + ".shape", "has over ", kMaxDimensions,
                " dimensions");
  for (const int side : input.shape()) {
    if (side != -1) rules.Between(key + ".shape", side, 1, kMaxRowValues);
  }
  rules.Require(std::ranges::count(input.shape(), -1) <= 1, key + ".shape",
                "may have just one side of -1");
  if (!input.has_pad()) return;
  if (input.shape().empty()) input.add_shape(-1);
  rules.OnlyFor(key + ".pad", true, RaggedUnit(input) > 0,
                "a shape in which one side is -1, for any length");
  const TensorType* type = FindTensorType(input.dtype());
  const double pad = input.pad();
  const bool whole = type != nullptr && type->whole;
  rules.Require(
      whole ? pad == std::floor(pad) && pad >= type->least && pad <= type->most : FitsFloat(pad),
      key + ".pad", pad, " is no value of the dtype ", input.dtype());
}

void ResolveInputs(v1::ModelSpec& model, v1::DataSpec& data, bool own_loss, Rules& rules) {
  std::vector<std::string> types;
  types.reserve(kTensorTypes.size());
  for (const TensorType& type : kTensorTypes) types.emplace_back(type.name);
  std::vector<std::string> columns;
  for (v1::ModelInput& input : *model.mutable_inputs()) {
    rules.Require(input.has_column(), "model.inputs", "each needs its column");
    rules.Require(std::ranges::count(columns, input.column()) == 0, "model.inputs", "lists ",
                  Quoted(input.column()), " twice");
    columns.push_back(input.column());
    if (!input.has_dtype()) input.set_dtype("float32");
    rules.OneOf("model.inputs.dtype", input.dtype(), types);
    if (input.has_image()) ResolveImage(input, rules);
    ResolveShape("model.inputs", input, rules);
    rules.Require(
        RaggedUnit(input) == 0 || input.has_pad() || input.column() != data.target() || !own_loss,
        "model.inputs", "column ", Quoted(input.column()), kLabelsNeedPad);
  }
  for (const v1::ModelInput& part : data.targets()) {
    rules.Require(std::ranges::count(columns, part.column()) == 0, "model.inputs",
                  "holds the target, ", Quoted(part.column()));
  }
  if (data.has_target() && std::ranges::count(columns, data.target()) > 0) {
    rules.Require(own_loss, "model.inputs", "holds the target, ", Quoted(data.target()),
                  ", which only a model with train.loss: model may see");
    data.clear_target();  // It is an input like the others.
    if (data.task() != "forecast") data.clear_task();
  }
  const std::string_view others = "a job without model.inputs";
  rules.OnlyFor("data.ignore", !data.ignore().empty(), false, others);
  rules.OnlyFor("data.categorical", !data.categorical().empty(), false, others);
  rules.OnlyFor("data.features", !data.features().empty(),
                std::ranges::equal(data.features(), columns), others);
  data.mutable_features()->Assign(columns.begin(), columns.end());
}

void ResolveUserData(v1::JobSpec& spec, Rules& rules) {
  v1::ModelSpec& model = *spec.mutable_model();
  v1::DataSpec& data = *spec.mutable_data();
  const bool own_loss = spec.train().loss() == "model";
  rules.Require(model.has_path(), "model.path", "is required: a .pt2 or TorchScript file");
  if (!data.has_scale()) data.set_scale("none");
  for (v1::ModelInput& part : *data.mutable_targets()) ResolveShape("data.target", part, rules);
  if (!model.inputs().empty()) ResolveInputs(model, data, own_loss, rules);
  for (const auto& [key, set] :
       {std::pair("data.classes", !data.classes().empty()),
        std::pair("data.labels", !data.labels().empty()),
        std::pair("data.class_weights", !data.class_weights().empty() || data.balance_classes()),
        std::pair("data.task", data.has_task())}) {
    rules.OnlyFor(key, set && own_loss, !TargetColumns(data).empty(),
                  "a target that is not in model.inputs");
  }
}

absl::Status FitRagged(const v1::JobSpec& spec, const Feature& feature, v1::ModelInput& input) {
  if (input.shape().empty()) input.add_shape(-1);
  if (RaggedUnit(input) != feature.ragged_unit || feature.width % feature.ragged_unit != 0) {
    return Invalid("model.inputs.shape: column ", Quoted(input.column()),
                   " had another shape when the model was trained");
  }
  const std::string& name = input.has_argument() ? input.argument() : input.column();
  const bool labels =
      name.ends_with("labels") || name == "label" || name == "targets" || name == "target";
  if (labels && spec.train().loss() == "model" && !input.has_pad()) {
    return Invalid("model.inputs: column ", Quoted(input.column()), kLabelsNeedPad);
  }
  return absl::OkStatus();
}

absl::Status FitUserModel(const Schema& schema, v1::JobSpec& spec) {
  auto& inputs = *spec.mutable_model()->mutable_inputs();
  if (inputs.empty()) return absl::OkStatus();
  const auto alike = [](const v1::ModelInput& input, const Feature& feature) {
    return input.column() == feature.column && input.dtype() == feature.dtype &&
           input.has_image() == feature.image();
  };
  if (!std::ranges::equal(inputs, schema.features, alike)) {
    return Invalid("model.inputs: ", spec.train().has_init_from()
                                         ? "differs from that of train.init_from's model"
                                         : "one of its columns has no value in any training row");
  }
  for (auto next = schema.features.begin(); v1::ModelInput& input : inputs) {
    const Feature& feature = *next++;
    if (feature.ragged()) MUSTER_RETURN_IF_ERROR(FitRagged(spec, feature, input));
    if (feature.ragged() || feature.image()) continue;
    const int width = feature.width;
    if (feature.type == ColumnType::kList && input.shape().empty()) input.add_shape(width);
    double size = 1;
    for (const int side : input.shape()) size *= side;
    if (size == width) continue;
    return Invalid("model.inputs.shape: [", absl::StrJoin(input.shape(), ", "), "] takes ", size,
                   " values, but column ", Quoted(input.column()), " has ", width,
                   " in a row. Leave the batch out of the shape.");
  }
  return absl::OkStatus();
}

class UserRules : public ModelRules {
 public:
  void ResolveData(v1::JobSpec& spec, Rules& rules) const override { ResolveUserData(spec, rules); }
  void Resolve(v1::JobSpec& /*spec*/, Rules& /*rules*/) const override {}

  absl::Status FitToSchema(v1::JobPlan& plan) const override {
    if (plan.kind() == v1::JOB_KIND_PREDICT && HasOwnLoss(plan.spec().train()) &&
        !plan.schema().has_output()) {
      return Invalid(
          "model: returns its loss, or nothing else that has a row for each sample, so it "
          "has no prediction. Load its weights in Python.");
    }
    return FitUserModel(FromMessage(plan.schema()), *plan.mutable_spec());
  }
};

}  // namespace

std::unique_ptr<ModelRules> UserModelRules() { return std::make_unique<UserRules>(); }

int RaggedUnit(const v1::ModelInput& input) {
  int64_t unit = 1;
  for (const int side : input.shape())
    unit = std::min<int64_t>(unit * std::abs(side), kMaxRowValues + 1);
  return std::ranges::count(input.shape(), -1) > 0 ? static_cast<int>(unit) : 0;
}

absl::Status CheckInputColumns(const v1::ModelSpec& model, std::span<const std::string> columns) {
  for (const v1::ModelInput& input : model.inputs()) {
    if (std::ranges::count(columns, input.column()) > 0) continue;
    return Invalid("model.inputs: ", NoSuchColumn(input.column(), columns));
  }
  return absl::OkStatus();
}

std::optional<double> IgnoredLabel(const v1::JobSpec& spec, const v1::Schema& schema) {
  const v1::TrainSpec& train = spec.train();
  const std::string name = absl::StrCat(train.has_ignore_index() ? train.ignore_index() : -100);
  const v1::DataSpec& data = spec.data();
  const bool ignored = (IsUserModel(spec) || train.has_ignore_index()) &&
                       data.task() == "classification" && !HasOwnLoss(train) &&
                       !data.labels().contains(name) &&
                       std::ranges::count(data.classes(), name) == 0 &&
                       std::ranges::count(schema.target().categories(), name) == 0;
  return ignored ? CategoryNumber(name) : std::nullopt;
}

bool TakesLabelsByValue(const v1::JobSpec& spec, const Feature& target) {
  std::set<double> values;
  for (const std::string& name : target.categories) {
    const double value = CategoryNumber(name).value_or(0.5);
    if (value != std::floor(value) || std::abs(value) >= 0x1p53 || !values.insert(value).second) {
      return false;
    }
  }
  return IsUserModel(spec) && spec.data().classes().empty() && !values.empty();
}

}  // namespace muster
