#include "core/wire/inheritance.h"

#include <algorithm>

#include "core/wire/model_types.h"
#include "core/wire/spec_keys.h"

namespace muster {
namespace {

// The keys of `spec` that give the weights of a model of type `type` their shapes and meaning.
v1::JobSpec ShapingKeysOf(const v1::JobSpec& spec, const ModelType* type) {
  v1::JobSpec shaping;
  *shaping.mutable_model() = spec.model();
  *shaping.mutable_data() = spec.data();
  for (int i = 0; type != nullptr && i < v1::ModelSpec::descriptor()->field_count(); ++i) {
    const std::string_view key = v1::ModelSpec::descriptor()->field(i)->name();
    if (key == "type" || std::ranges::count(type->shaping_keys, key) > 0) continue;
    ClearKey(key, *shaping.mutable_model());
  }
  for (const std::string_view key : {"data.train",
                                     "data.validation",
                                     "data.test",
                                     "data.features",
                                     "data.ignore",
                                     "data.shuffle",
                                     "data.repeat",
                                     "data.read",
                                     "data.segment_rows",
                                     "data.split_seed",
                                     "data.labels",
                                     "data.weight",
                                     "data.class_weights",
                                     "data.balance_classes",
                                     "data.series.id",
                                     "data.series.time",
                                     "data.series.time_unit",
                                     "data.series.layout",
                                     "data.series.mase_season",
                                     "data.series.id_columns",
                                     "data.series.time_columns"}) {
    ClearKey(key, shaping);
  }
  return shaping;
}

}  // namespace

std::string Inherit(const v1::TrainedModel& model, v1::JobSpec& spec) {
  const ModelType* type = FindModelType(model.spec());
  v1::JobSpec inherited = ShapingKeysOf(model.spec(), type);
  *inherited.mutable_data()->mutable_classes() = model.schema().target().categories();
  v1::ModelSpec origin = model.spec().model();
  if (spec.model().has_path()) {
    for (const std::string_view key : {"eval_path", "program", "eval_program", "output"}) {
      ClearKey(key, origin);
    }
  }
  origin.clear_functions();
  origin.clear_fingerprint();
  FillIn(origin, *spec.mutable_model());
  if (model.spec().data().has_series()) {
    v1::SeriesSpec series = model.spec().data().series();
    v1::SeriesSpec& own = *spec.mutable_data()->mutable_series();
    // One column and a list of them are two forms of one key.
    if (own.has_id()) series.clear_id_columns();
    if (own.has_time()) series.clear_time_columns();
    if (!own.id_columns().empty()) series.clear_id();
    if (!own.time_columns().empty()) series.clear_time();
    FillIn(series, own);
  }
  if (spec.data().has_target()) inherited.mutable_data()->clear_targets();
  FillIn(inherited.data(), *spec.mutable_data());
  return FirstDifference(inherited, ShapingKeysOf(spec, type));
}

}  // namespace muster
