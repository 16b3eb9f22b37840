#pragma once

#include "core/wire/json.h"
#include "muster/v1/job.pb.h"
#include "nlohmann/json.hpp"

// Records as maps of plain values, under the names that the CSV and TensorBoard logs share.
namespace muster {

// Without the confusion matrix. A baseline's scores are naive_mase and so on.
inline Json Flat(const v1::Scores& scores) {
  const Json nested = ToJson(scores);
  Json flat = Json::object();
  for (const auto& [name, value] : nested.items()) {
    if (value.is_primitive()) flat[name] = value;
    if (!value.is_object()) continue;
    for (const auto& [inner, score] : value.items()) flat[absl::StrCat(name, "_", inner)] = score;
  }
  return flat;
}

// The validation scores are val_accuracy and so on.
inline Json Flat(const v1::EpochStats& stats) {
  Json flat = ToJson(stats);
  if (!stats.has_validation()) return flat;
  const Json scores = std::move(flat["validation"]);
  flat.erase("validation");
  for (const auto& [name, value] : scores.items()) flat["val_" + name] = value;
  return flat;
}

}  // namespace muster
