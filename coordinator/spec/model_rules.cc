#include "coordinator/spec/model_rules.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "coordinator/spec/forecaster_rules.h"
#include "coordinator/spec/mlp_rules.h"
#include "coordinator/spec/user_model_rules.h"
#include "core/wire/model_types.h"

namespace muster {
namespace {

// Names the types that take `key`: those for the job's kind of data, if any does.
std::string TypesTaking(std::string_view key, DataKind data) {
  std::vector<std::string> names =
      ModelTypeNames([&](const ModelType& type) { return type.data == data && type.Takes(key); });
  if (names.empty()) names = ModelTypeNames([&](const ModelType& type) { return type.Takes(key); });
  return "type: " + Alternatives(names);
}

}  // namespace

int64_t TrainingSeries::LengthAt(double share) const {
  std::vector<int64_t> lengths;
  lengths.reserve(targets.size());
  for (const std::span<const double> values : targets) lengths.push_back(std::ssize(values));
  const auto place =
      lengths.begin() + std::llround(share * static_cast<double>(lengths.size() - 1));
  std::ranges::nth_element(lengths, place);
  return *place;
}

std::unique_ptr<ModelRules> RulesOf(const v1::JobSpec& spec) {
  using Makers = std::map<std::string_view, std::unique_ptr<ModelRules> (*)()>;
  const ModelType* type = FindModelType(spec);
  if (type == nullptr) return nullptr;
  const Makers for_tables = {{"linear", LinearRules},   {"mlp", MlpRules},
                             {"torch", UserModelRules}, {"tabular", TabularRules},
                             {"auto", AutoRules},       {"ensemble", EnsembleRules}};
  const Makers for_series = {{"rnn", RnnRules},
                             {"deepar", DeepArRules},
                             {"direct", DirectRules},
                             {"auto", AutoSeriesRules},
                             {"ensemble", SeriesEnsembleRules}};
  const Makers& makers = type->data == DataKind::kSeries ? for_series : for_tables;
  const auto found = makers.find(type->name);
  return found == makers.end() ? nullptr : found->second();
}

absl::Status ResolveModelType(v1::JobSpec& spec) {
  const bool series = IsForecast(spec);
  if (!spec.model().has_type()) spec.mutable_model()->set_type(DefaultModelType(spec).name);
  const v1::ModelSpec& model = spec.model();
  // A job that says nothing of series may yet mean a forecaster.
  const std::vector<std::string> choices = ModelTypeNames([series](const ModelType& type) {
    return type.trains && (!series || type.data == DataKind::kSeries);
  });
  const ModelType* type = FindModelType(spec);
  Rules rules;
  rules.Require(type == nullptr || !series || type->data == DataKind::kSeries, "model.type",
                model.type(), " is for tables. For series, choose ", Alternatives(choices), ".");
  if (type == nullptr) rules.OneOf("model.type", model.type(), choices);
  if (type == nullptr) return rules.status();

  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::ModelSpec::GetReflection()->ListFields(model, &given);
  for (const auto* field : given) {
    if (type->Takes(field->name())) continue;
    rules.OnlyFor(absl::StrCat("model.", field->name()), /*set=*/true, /*applies=*/false,
                  TypesTaking(field->name(), type->data));
  }
  return rules.status();
}

}  // namespace muster
