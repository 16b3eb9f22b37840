#include "client/commands/explain_command.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "client/cluster/cluster.h"
#include "client/results/folder_history.h"
#include "client/results/results_folder.h"
#include "client/terminal/event_printer.h"
#include "core/base/exit_codes.h"
#include "core/base/wording.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "nlohmann/json.hpp"
#include "report/account_tables.h"
#include "report/findings.h"

namespace muster {
namespace {

absl::StatusOr<JobHistory> HistoryOf(const ExplainOptions& options) {
  namespace fs = std::filesystem;
  const std::string& name = options.job;
  std::error_code ignored;
  if (fs::is_directory(name, ignored)) {
    if (fs::exists(fs::path(name) / kEventsFile, ignored)) return ReadHistory(name);
    return Invalid(name, " has no ", kEventsFile, ", so it holds no job's results");
  }
  if (fs::exists(name, ignored))
    return Invalid(name, " is a file; give a job id or a results folder");
  if (!std::ranges::all_of(name, absl::ascii_isalnum))
    return Invalid("there is no results folder ", name);

  Cluster cluster = options.cluster.Connect();
  const absl::StatusOr<v1::Job> found = cluster.GetJob(name);
  if (absl::IsUnavailable(found.status())) return At(name + " is no folder", found.status());
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, found);
  JobHistory history;
  MUSTER_RETURN_IF_ERROR(cluster.ReadEvents(job.job_id(), /*follow=*/false, [&](const auto& news) {
    for (const v1::Event& event : news.events()) history.Add(event);
    return absl::OkStatus();
  }));
  history.Update(job);
  return history;
}

std::string AsText(const JobHistory& history) {
  std::string text = Printable(absl::StrCat("job ", history.job_id, " (", history.name, ") ",
                                            OutcomeText(history))) +
                     "\n";
  if (history.finished.has_error())
    absl::StrAppend(&text, Printable(history.finished.error()), "\n");
  for (const auto& table : {StageTable(history), AccountTable(history), DeviceTable(history)}) {
    if (!table.empty()) absl::StrAppend(&text, "\n", AlignedTable(table));
  }
  if (history.before_resuming.has_seconds()) {
    text += "\nThe tables cover the whole job, and findings only the time since it was resumed.\n";
  }
  const std::vector<Finding> findings = FindingsOf(history);
  for (int number = 0; const Finding& finding : findings) {
    absl::StrAppend(&text, "\n", ++number, ". ", Printable(finding.evidence), "\n   ",
                    finding.advice, "\n");
  }
  return findings.empty() ? text + "\nNo findings.\n" : text;
}

std::string AsJson(const JobHistory& history) {
  const v1::Finished& finished = history.finished;
  const bool known = finished.state() != v1::JOB_STATE_UNSPECIFIED;
  Json json = {{"job_id", history.job_id},
               {"name", history.name},
               {"state", known ? Json(NameOf(finished.state())) : Json()},
               {"total_seconds", history.total_seconds()},
               {"seconds", Json::object()},
               {"accounts", Json::array()},
               {"findings", Json::array()}};
  for (const auto& [stage, seconds] : StagesOf(history)) json["seconds"][stage] = seconds;
  for (const v1::WorkerAccount& account : finished.accounts())
    json["accounts"].push_back(ToJson(account));
  for (const Finding& finding : FindingsOf(history)) {
    Json& out =
        json["findings"].emplace_back(Json{{"kind", finding.kind}, {"seconds", finding.seconds}});
    if (!finding.worker.empty()) out["worker"] = finding.worker;
    out["evidence"] = finding.evidence;
    out["advice"] = finding.advice;
  }
  return Dump(json) + "\n";
}

}  // namespace

ExitCodeOr ExplainCommand(const ExplainOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const JobHistory history, HistoryOf(options));
  MUSTER_RETURN_IF_ERROR(Print(options.json ? AsJson(history) : AsText(history)));
  return kExitDone;
}

}  // namespace muster
