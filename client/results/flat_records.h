#pragma once

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"
#include "nlohmann/json.hpp"

// Flattens records into maps of scalars, under the names that the CSV and TensorBoard logs share.
namespace muster {

// Flattens scores, less the confusion matrix. A baseline's scores get its name as a prefix, as in
// naive_mase.
inline Json Flat(const v1::Scores& scores) {
  const Json nested = ToFlatJson(scores);
  Json flat = Json::object();
  for (const auto& [name, value] : nested.items()) {
    if (value.is_primitive()) flat[name] = value;
    if (!value.is_object()) continue;
    for (const auto& [inner, score] : value.items()) flat[absl::StrCat(name, "_", inner)] = score;
  }
  return flat;
}

// Flattens an epoch's stats. The validation scores get a prefix, as in val_accuracy.
inline Json Flat(const v1::EpochStats& stats) {
  Json flat = ToJson(stats);
  if (!stats.has_validation()) return flat;
  const Json scores = ToFlatJson(stats.validation());
  flat.erase("validation");
  for (const auto& [name, value] : scores.items()) flat["val_" + name] = value;
  return flat;
}

}  // namespace muster
