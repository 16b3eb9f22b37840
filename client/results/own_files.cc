#include "client/results/own_files.h"

#include <fcntl.h>

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "client/results/results_folder.h"
#include "client/terminal/job_yaml.h"
#include "core/base/files.h"
#include "core/wire/checkpoint.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

std::string StartOf(const fs::path& path) {
  std::string bytes;
  if (absl::StatusOr<File> file = File::Open(path, O_RDONLY); file.ok()) {
    file->Read(4096, bytes).IgnoreError();
  }
  return bytes;
}

// Returns the job id in `text`, the start of events.jsonl or model.json, or empty if `text` lacks
// `mark`.
std::string JobIn(std::string_view text, std::string_view mark) {
  constexpr std::string_view kKey = "\"job_id\":";
  const size_t key = text.find(kKey);
  if (!absl::StrContains(text, mark) || key == std::string_view::npos) return "";
  const size_t begin = text.find('"', key + kKey.size()) + 1;
  const std::string_view id = text.substr(begin, text.find('"', begin) - begin);
  return IsPlainName(id) ? std::string(id) : "";
}

// Whether the folder's job wrote a model.pt. An ensemble and a job that trains a .pt2 do not, so a
// model.pt beside their results is the user's.
bool HasScript(const fs::path& folder) {
  nlohmann::json card = nlohmann::json::parse(ReadFile(folder / kCardFile).value_or(""), nullptr,
                                              /*allow_exceptions=*/false);
  if (card.is_object() && card["spec"].is_object() && card["spec"]["model"].contains("members"))
    return false;
  const auto path = "/spec/model/path"_json_pointer;
  return !card.is_object() || !card.contains(path) || !card[path].is_string() ||
         !card[path].get<std::string>().ends_with(".pt2");
}

bool IsOwn(const fs::path& folder, std::string_view name) {
  static const std::map<std::string_view, std::string_view> kStarts = {
      {kMetricsFile, "epoch,num_samples,batch_count,"},
      {kStepsFile, "stage,worker,step,"},
      {kDevicesFile, "stage,worker,seconds,"},
      {kScoresFile, "stage,step,"},
      {kTrialsFile, "trial,state,score,"},
      {kBestFile, kBestYamlStart},
      {kOnnxFile, "\x08\x09\x12\x06muster"},  // Its version of ONNX, and its producer.
      {kStorageFile, R"({"path":)"},
      {kTimesFile, R"({"state":)"},
      {kReportFile,
       "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n<meta "
       "http-equiv=\"Content-Security-Policy\""}};
  std::error_code ignored;
  if (!fs::is_regular_file(folder / name, ignored)) return false;
  const std::string start = StartOf(folder / name);
  if (start.empty()) return true;  // Nothing would be lost.
  if (kStarts.contains(name)) return start.starts_with(kStarts.at(name));
  if (name == kEventsFile) return !JobOfLogs(folder).empty();
  // A checkpoint may be damaged from its first byte on.
  if (name == kCheckpointFile || name == kEarlierCheckpointFile) {
    return IsCheckpoint(start) || !JobOfLogs(folder).empty();
  }
  return !JobOfModel(folder).empty() && (name != kScriptFile || HasScript(folder));
}

}  // namespace

std::string JobOfLogs(const fs::path& folder) {
  return JobIn(StartOf(folder / kEventsFile), R"({"event":)");
}

std::string JobOfModel(const fs::path& folder) {
  return JobIn(StartOf(folder / kCardFile), R"("weights_sha256":)");
}

absl::Status CheckOwnFiles(const fs::path& folder, std::span<const char* const> names) {
  for (const char* name : names) {
    if (std::error_code ignored; !fs::exists(folder / name, ignored) || IsOwn(folder, name))
      continue;
    return Invalid("--out: results would replace ", (folder / name).string(),
                   ", which Muster did not write. Name another folder, or move that file.");
  }
  return absl::OkStatus();
}

absl::Status CheckOwnFiles(const fs::path& folder) {
  MUSTER_RETURN_IF_ERROR(CheckOwnFiles(folder, kModelFiles));
  return CheckOwnFiles(folder, kLogFiles);
}

}  // namespace muster
