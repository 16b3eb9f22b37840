#include "core/wire/model_types.h"

#include <algorithm>

#include "core/base/device_names.h"

namespace muster {
namespace {

bool SaysSeries(const v1::DataSpec& data) { return data.has_series() || data.task() == "forecast"; }

}  // namespace

std::span<const ModelType> ModelTypes() {
  const ModelType::Support fused{Backend::kFused, {Precision::kFloat32, Precision::kBf16}};
  const ModelType::Support torch{Backend::kTorch, {Precision::kFloat32, Precision::kBf16}};
  static const auto* const kTypes = new std::vector<ModelType>{
      {.name = "linear", .backends = {fused, torch}},
      {.name = "mlp",
       .is_default = true,
       .shaping_keys = {"hidden", "activation"},
       .other_keys = {"dropout"},
       .backends = {fused, torch}},
      {.name = "tabular",
       .has_knots = true,
       .shaping_keys = {"hidden", "activation", "bins", "frequencies"},
       .other_keys = {"dropout", "frequency_scale"},
       .backends = {fused, torch}},
      {.name = "auto", .has_knots = true, .backends = {fused, torch}},
      {.name = "ensemble",
       .trains = false,
       .shaping_keys = {"members"},
       .backends = {fused, torch}},
      {.name = "rnn",
       .data = DataKind::kSeries,
       .shaping_keys = {"prediction_length", "context_length", "training_length", "scale_length",
                        "cell", "hidden", "layers"},
       .other_keys = {"dropout"},
       .backends = {fused, torch}},
      {.name = "deepar",
       .data = DataKind::kSeries,
       .is_default = true,
       .shaping_keys = {"prediction_length", "context_length", "scale_length", "cell", "hidden",
                        "layers", "distribution", "lags"},
       .other_keys = {"dropout", "paths", "quantiles"},
       .backends = {fused, torch}},
      {.name = "direct",
       .data = DataKind::kSeries,
       .shaping_keys = {"prediction_length", "context_length", "scale_length", "hidden", "layers",
                        "seasonal_lags", "smoothed"},
       .other_keys = {"dropout", "quantiles", "reverse", "mirror", "shocks"},
       .backends = {fused, torch}},
      {.name = "auto",
       .data = DataKind::kSeries,
       .other_keys = {"prediction_length", "context_length", "scale_length", "distribution", "lags",
                      "seasonal_lags", "smoothed", "quantiles"},
       .backends = {fused, torch}},
      {.name = "ensemble",
       .data = DataKind::kSeries,
       .trains = false,
       .shaping_keys = {"members", "prediction_length", "context_length", "scale_length"},
       .other_keys = {"quantiles", "interval_factor"},
       .backends = {fused, torch}},
      // A user's weights are matched by their names, so no key shapes them.
      {.name = "torch",
       .from_file = true,
       .other_keys = {"path", "eval_path", "program", "eval_program", "inputs", "output",
                      "functions", "fingerprint"},
       .backends = {torch}},
  };
  return *kTypes;
}

bool ModelType::Takes(std::string_view key) const {
  return key == "type" ||
         std::ranges::count(shaping_keys, key) + std::ranges::count(other_keys, key) > 0;
}

bool ModelType::Supports(std::string_view backend, std::string_view precision) const {
  return std::ranges::any_of(backends, [&](const Support& support) {
    return (backend.empty() || NameOf(support.backend) == backend) &&
           std::ranges::any_of(support.precisions, [&](Precision own) {
             return precision.empty() || NameOf(own) == precision;
           });
  });
}

const ModelType* FindModelType(const v1::JobSpec& spec) {
  const bool series = SaysSeries(spec.data()) || spec.model().has_prediction_length();
  const ModelType* found = nullptr;
  for (const ModelType& type : ModelTypes()) {
    if (type.name != spec.model().type()) continue;
    if (found == nullptr || series == (type.data == DataKind::kSeries)) found = &type;
  }
  return found;
}

std::vector<std::string> ModelTypeNames(const std::function<bool(const ModelType&)>& wanted) {
  std::vector<std::string> names;
  for (const ModelType& type : ModelTypes()) {
    if (wanted(type) && std::ranges::count(names, type.name) == 0) names.emplace_back(type.name);
  }
  return names;
}

void ChangeModelType(std::string_view name, v1::JobSpec& spec) {
  v1::ModelSpec& model = *spec.mutable_model();
  model.set_type(name);
  const ModelType* type = FindModelType(spec);
  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::ModelSpec::GetReflection()->ListFields(model, &given);
  for (const auto* field : given) {
    if (!type->Takes(field->name())) v1::ModelSpec::GetReflection()->ClearField(&model, field);
  }
}

const ModelType& DefaultModelType(const v1::JobSpec& spec) {
  const DataKind data = IsForecast(spec) ? DataKind::kSeries : DataKind::kTable;
  return *std::ranges::find_if(ModelTypes(), [&](const ModelType& type) {
    return spec.model().has_path() ? type.from_file : type.is_default && type.data == data;
  });
}

bool IsForecast(const v1::JobSpec& spec) {
  const ModelType* type = FindModelType(spec);
  return SaysSeries(spec.data()) || (type != nullptr && type->data == DataKind::kSeries);
}

bool IsUserModel(const v1::JobSpec& spec) {
  const ModelType* type = FindModelType(spec);
  return type != nullptr && type->from_file;
}

std::string BackendOf(const v1::JobSpec& spec, std::string_view device) {
  if (spec.resources().has_engine()) return spec.resources().engine();
  const ModelType* type = FindModelType(spec);
  if (type == nullptr) return "";
  const auto suits = [&](const ModelType::Support& support) {
    return (support.backend != Backend::kFused || !IsAccelerator(device)) &&
           type->Supports(NameOf(support.backend), spec.train().precision());
  };
  const auto found = std::ranges::find_if(type->backends, suits);
  return std::string(
      NameOf((found == type->backends.end() ? type->backends.front() : *found).backend));
}

}  // namespace muster
