#include "worker/link/model_card.h"

#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {

std::string ModelCard(const std::string& job_id, const v1::JobPlan& plan,
                      const std::string& weights_sha256) {
  constexpr int kFormatVersion = 1;
  Json schema = ToJson(plan.schema());
  Json card = {{"format_version", kFormatVersion}, {"job_id", job_id},
               {"weights_sha256", weights_sha256}, {"spec", ToJson(plan.spec())},
               {"columns", schema["features"]},    {"target", schema["target"]}};
  if (schema["target"].contains("categories")) {
    card["classes"] = schema["target"]["categories"];
    card["target"].erase("categories");
  }
  return Dump(card, 2) + "\n";
}

}  // namespace muster
