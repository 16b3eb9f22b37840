#include "client/results_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/render.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEvents = "events.jsonl";
constexpr const char* kMetrics = "metrics.csv";
constexpr std::array kFiles = {"model.safetensors", "model.json", "model.pt", kMetrics, kEvents};

// Names from the coordinator, or from a file, must not lead out of the folder.
bool IsPlainName(std::string_view name) {
  return !name.empty() && name.front() != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string_view::npos;
}

// The job whose events the folder holds, or "unknown".
std::string Owner(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path / kEvents), line);
  Json first = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const bool named = first.is_object() && first["job_id"].is_string() &&
                     IsPlainName(first["job_id"].get<std::string>());
  return named ? first["job_id"].get<std::string>() : "unknown";
}

// Returns where the files went, if there were any.
absl::StatusOr<std::optional<fs::path>> SetAside(const fs::path& path, const std::string& owner) {
  std::error_code error;
  fs::path aside = path / "previous" / owner;
  for (int copy = 2; fs::exists(aside, error); ++copy)
    aside.replace_filename(absl::StrCat(owner, "-", copy));
  std::optional<fs::path> used;
  for (const char* name : kFiles) {
    if (!fs::exists(path / name, error)) continue;
    MUSTER_RETURN_IF_ERROR(MakeFolder(aside));
    fs::rename(path / name, aside / name, error);
    if (error) return absl::ErrnoToStatus(error.value(), (path / name).string());
    used = aside;
  }
  return used;
}

// An epoch's stats, with its validation scores as val_accuracy and so on.
Json Flat(const v1::EpochStats& stats) {
  Json flat = ToJson(stats);
  if (!stats.has_validation()) return flat;
  const Json scores = flat["validation"];
  flat.erase("validation");
  for (const auto& [name, value] : scores.items()) flat["val_" + name] = value;
  return flat;
}

}  // namespace

absl::Status ResultsFolder::Check(const fs::path& path) {
  std::error_code error;
  fs::path nearest = fs::absolute(path, error);
  while (!fs::exists(nearest, error) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, error))
    return Invalid("--out: ", nearest.string(), " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) {
    return Invalid("--out: ", nearest.string(), " cannot be written to");
  }
  return absl::OkStatus();
}

absl::StatusOr<ResultsFolder> ResultsFolder::Open(const fs::path& path, const std::string& job_id) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(path));
  std::optional<fs::path> previous;
  if (const std::string owner = Owner(path); owner != job_id) {
    MUSTER_ASSIGN_OR_RETURN(previous, SetAside(path, owner));
  }
  MUSTER_ASSIGN_OR_RETURN(File events, File::Open(path / kEvents, O_WRONLY | O_CREAT | O_TRUNC));
  MUSTER_ASSIGN_OR_RETURN(File metrics, File::Open(path / kMetrics, O_WRONLY | O_CREAT | O_TRUNC));
  return ResultsFolder(path, std::move(previous), std::move(events), std::move(metrics));
}

absl::Status ResultsFolder::Append(const v1::ReadEventsResponse& news) {
  std::string events;
  std::string metrics;
  for (const v1::Event& event : news.events()) {
    events += EventJson(event);
    if (!event.has_epoch()) continue;
    // Every name and value here is Muster's own, so none needs quoting.
    std::vector<std::string> names;
    std::vector<std::string> values;
    const Json flat = Flat(event.epoch());
    for (const auto& [name, value] : flat.items()) {
      names.push_back(name);
      const std::string text = value.is_string() ? value.get<std::string>() : Dump(value);
      values.push_back(text == "null" ? "" : text);
    }
    if (!std::exchange(has_header_, true)) metrics += absl::StrJoin(names, ",") + "\n";
    metrics += absl::StrJoin(values, ",") + "\n";
  }
  MUSTER_RETURN_IF_ERROR(events_.Write(events));
  return metrics_.Write(metrics);
}

absl::Status ResultsFolder::SaveArtifacts(Cluster& cluster, const v1::Job& job) const {
  for (const v1::Artifact& artifact : job.artifacts()) {
    if (!IsPlainName(artifact.name())) {
      return absl::DataLossError("the job has a result named \"" + artifact.name() + "\"");
    }
    MUSTER_ASSIGN_OR_RETURN(const std::string bytes, cluster.GetBlob(artifact.digest()));
    MUSTER_RETURN_IF_ERROR(WriteFile(path_ / artifact.name(), bytes));
  }
  return absl::OkStatus();
}

}  // namespace muster
