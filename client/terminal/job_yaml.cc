#include "client/terminal/job_yaml.h"

#include <utility>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "core/wire/model_types.h"
#include "core/wire/search.h"
#include "core/wire/spec_keys.h"

namespace muster {
namespace {

void AppendYaml(const Json& map, size_t depth, std::string& text) {
  for (const auto& [key, value] : map.items()) {
    // The keys of `labels` and `class_weights` are users' text, so those maps stay JSON.
    const bool nested =
        value.is_object() && !value.empty() && key != "labels" && key != "class_weights";
    absl::StrAppend(&text, std::string(2 * depth, ' '), key, ":", nested ? "" : " " + Dump(value),
                    "\n");
    if (nested) AppendYaml(value, depth + 1, text);
  }
}

}  // namespace

Json AsJobFile(const v1::JobSpec& spec) {
  Json json = ToJson(spec);
  for (const v1::SearchRange& range : spec.search().ranges()) {
    (json[PointerTo(range.key())] = ToJson(range)).erase("key");
    json["search"].erase("ranges");
  }
  Json& data = json["data"];
  if (data.contains("train")) data["train"].erase("reading");
  if (data.contains("targets")) {
    Json targets = data["targets"];
    data.erase("targets");
    data["target"] = std::move(targets);
  }
  for (const std::string key : {"id", "time"}) {
    if (!data.contains("series") || !data["series"].contains(key + "_columns")) continue;
    Json columns = data["series"][key + "_columns"];
    data["series"].erase(key + "_columns");
    data["series"][key] = std::move(columns);
  }
  return json;
}

std::string AsYaml(const Json& job) {
  std::string text;
  AppendYaml(job, 0, text);
  return text;
}

std::string BestYaml(const v1::SearchResult& search, const Json& located) {
  v1::JobSpec spec = search.best_spec();
  for (const char* key :
       {"data.train.dataset", "data.train.missing", "data.validation.dataset", "data.test.dataset",
        "data.balance_classes", "model.program", "model.eval_program", "model.functions",
        "model.fingerprint", "resources.workers"}) {
    ClearKey(key, spec);
  }
  spec.mutable_resources()->set_threads(1);  // As the trial had, so that it rounds alike.
  Json job = AsJobFile(spec);
  job.update(located, /*merge_objects=*/true);
  const char* unlocated =
      IsUserModel(spec)
          ? "# Its model came from Python: pass these settings to muster.submit, with the model.\n"
          : "# To run it, name its sources, as with --set data.train=FILE.\n";
  return absl::StrCat(kBestYamlStart, ": number ", search.best_trial(), " of ", search.trials(),
                      ".\n", located.empty() ? unlocated : "", AsYaml(job));
}

}  // namespace muster
