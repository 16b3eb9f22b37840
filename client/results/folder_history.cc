#include "client/results/folder_history.h"

#include <fstream>

#include "client/results/results_folder.h"
#include "core/base/files.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

// The inverse of EventJson, for the fields that `explain` needs.
absl::Status ParseEvent(const std::string& line, v1::Event& event) {
  Json fields = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!fields.is_object() || !fields["event"].is_string()) return Invalid("this is not an event");
  Json nested = {{"job_id", fields["job_id"]}, {"time", fields["time"]}};
  const std::string kind = fields["event"];
  if (kind == "finished") {
    fields.erase("validation");
    fields.erase("test");
  }
  if (kind != "step" && kind != "preview") nested[kind] = std::move(fields);
  return FromJson(std::move(nested), event, UnknownFields::kIgnored);
}

template <typename Message>
void ReadIfValid(const std::filesystem::path& path, Message& message) {
  const Json fields = Json::parse(ReadFile(path).value_or(""), nullptr, /*allow_exceptions=*/false);
  Message read;
  if (fields.is_object() && FromJson(fields, read, UnknownFields::kIgnored).ok())
    message = std::move(read);
}

}  // namespace

absl::StatusOr<JobHistory> ReadHistory(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kEventsFile;
  std::ifstream lines(path);
  if (!lines.is_open()) return absl::ErrnoToStatus(errno, path.string());
  JobHistory history;
  int64_t number = 0;
  for (std::string line; std::getline(lines, line);) {
    v1::Event event;
    const absl::Status parsed =
        At(absl::StrCat(path.string(), ":", ++number), ParseEvent(line, event));
    if (!parsed.ok() && lines.eof() && number > 1) break;  // The last line may be half written.
    MUSTER_RETURN_IF_ERROR(parsed);
    history.Add(event);
  }
  if (history.job_id.empty()) return Invalid(path.string(), " has no events");
  ReadIfValid(folder / kStorageFile, history.results_storage);
  if (history.finished.state() == v1::JOB_STATE_UNSPECIFIED) {
    ReadIfValid(folder / kTimesFile, history.finished);
    history.finished.clear_state();  // The state may be stale, if the client has gone.
  }
  return history;
}

}  // namespace muster
