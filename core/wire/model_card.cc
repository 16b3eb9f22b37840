#include "core/wire/model_card.h"

#include <array>

#include "core/base/wording.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// Version 2 adds keys. A card that lacks them means what it did in version 1.
constexpr int kCardVersion = 2;
// The fields of a schema that the card holds under their own names.
constexpr std::array kSchemaKeys = {"series", "sparse_embeddings", "named_io", "targets",
                                    "output", "raw_output"};

}  // namespace

std::string ModelCard(const std::string& job_id, const v1::TrainedModel& model) {
  Json schema = ToJson(model.schema());
  Json card = {{"format_version", kCardVersion},    {"job_id", job_id},
               {"weights_sha256", model.weights()}, {"spec", ToJson(model.spec())},
               {"columns", schema["features"]},     {"target", schema["target"]}};
  if (schema["target"].contains("categories")) {
    card["classes"] = schema["target"]["categories"];
    card["target"].erase("categories");
  }
  for (const char* key : kSchemaKeys) {
    if (schema.contains(key)) card[key] = schema[key];
  }
  if (card["columns"].is_null()) card["columns"] = Json::array();
  return Dump(card, 2) + "\n";
}

absl::StatusOr<v1::TrainedModel> ParseModelCard(const std::string& text) {
  Json card = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!card.is_object() || !card["format_version"].is_number_integer() ||
      !card["target"].is_object()) {
    return Invalid("this is not the description of a Muster model");
  }
  if (card["format_version"] > kCardVersion) {
    return Invalid(NewerFormat(Dump(card["format_version"]), kCardVersion));
  }
  Json json = Json::object();
  json["schema"]["features"] = card["columns"];
  json["schema"]["target"] = card["target"];
  if (card.contains("classes")) json["schema"]["target"]["categories"] = card["classes"];
  for (const char* key : kSchemaKeys) {
    if (card.contains(key)) json["schema"][key] = card[key];
  }
  json["spec"] = card["spec"];
  json["weights"] = card["weights_sha256"];
  v1::TrainedModel model;
  MUSTER_RETURN_IF_ERROR(FromJson(json, model));
  return model;
}

}  // namespace muster
