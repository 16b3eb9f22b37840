#include "report/account_tables.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/wording.h"
#include "core/wire/accounts.h"
#include "core/wire/messages.h"

namespace muster {

std::string OutcomeText(const JobHistory& history) {
  const v1::JobState state = history.finished.state();
  const std::string time = DurationText(history.total_seconds());
  if (state == v1::JOB_STATE_SUCCEEDED) return "succeeded in " + time;
  if (state == v1::JOB_STATE_FAILED) return "failed after " + time;
  if (state == v1::JOB_STATE_CANCELLED) return "was cancelled after " + time;
  if (state == v1::JOB_STATE_UNSPECIFIED) {
    return absl::StrCat("has run for ", time, ", as far as this folder knows");
  }
  return absl::StrCat("is ", NameOf(state), ", after ", time);
}

std::vector<std::pair<std::string, double>> StagesOf(const JobHistory& history) {
  std::vector<std::pair<std::string, double>> stages;
  ForEachPart(history.finished.seconds(),
              [&](std::string_view stage, double seconds) { stages.emplace_back(stage, seconds); });
  if (history.other_seconds() > 0) stages.emplace_back("other", history.other_seconds());
  return stages;
}

std::vector<Row> StageTable(const JobHistory& history) {
  std::vector<Row> rows;
  for (const auto& [stage, seconds] : StagesOf(history)) {
    rows.push_back({stage, DurationText(seconds), Share(seconds, history.total_seconds())});
  }
  if (!rows.empty()) rows.insert(rows.begin(), {"stage", "time", "share"});
  return rows;
}

std::vector<const v1::WorkerAccount*> ShownAccounts(const JobHistory& history) {
  constexpr int kEachEnd = 3;
  std::vector<const v1::WorkerAccount*> shown;
  for (const v1::WorkerAccount& account : history.finished.accounts()) shown.push_back(&account);
  if (std::ssize(shown) > int64_t{2} * kEachEnd) {
    std::ranges::sort(shown, {}, [](const auto* account) { return account->parts().peer_wait(); });
    shown.erase(shown.begin() + kEachEnd, shown.end() - kEachEnd);
  }
  std::ranges::sort(shown, {}, &v1::WorkerAccount::worker);
  return shown;
}

std::vector<Row> AccountTable(const JobHistory& history) {
  const std::vector<const v1::WorkerAccount*> shown = ShownAccounts(history);
  if (shown.empty()) return {};
  const int all = history.finished.accounts_size();
  Row header = {std::ssize(shown) < all ? absl::StrCat("fit, on ", shown.size(), " of ", all)
                                        : "fit"};
  Row totals = {"total"};
  Row steps = {"steps"};
  for (const v1::WorkerAccount* account : shown) {
    header.push_back(account->worker());
    totals.push_back(DurationText(account->seconds()));
    const double each = account->seconds() / static_cast<double>(account->steps());
    steps.push_back(absl::StrCat(account->steps(), ", each ", BriefTime(each)));
  }
  std::vector<Row> rows = {header};
  for (int i = 0; i < v1::StepSeconds::descriptor()->field_count(); ++i) {
    const auto* part = v1::StepSeconds::descriptor()->field(i);
    Row row = {std::string(part->name())};
    bool any = false;
    for (const v1::WorkerAccount* account : shown) {
      const double seconds = v1::StepSeconds::GetReflection()->GetDouble(account->parts(), part);
      any |= seconds > account->seconds() / 1000;
      row.push_back(
          absl::StrCat(DurationText(seconds), " (", Share(seconds, account->seconds()), ")"));
    }
    if (any) rows.push_back(std::move(row));
  }
  rows.insert(rows.end(), {totals, steps});
  return rows;
}

std::vector<Row> DeviceTable(const JobHistory& history) {
  if (history.device_use.empty()) return {};
  const auto bytes = [](int64_t count) { return ByteSize(static_cast<double>(count)); };
  std::vector<Row> rows = {{"stage", "worker", "cpu", "peak memory"}};
  bool gpus = false;
  for (const auto& [key, use] : history.device_use) {
    Row& row = rows.emplace_back(
        Row{NameOf(key.first), key.second, Share(use.cpu_percent, 100), bytes(use.peak_memory)});
    if (!use.gpu_percent && !use.peak_gpu_memory) continue;
    gpus = true;
    row.insert(row.end(), {use.gpu_percent ? Share(*use.gpu_percent, 100) : "",
                           use.peak_gpu_memory ? bytes(*use.peak_gpu_memory) : "",
                           use.gpu_watts ? absl::StrFormat("%.0f W", *use.gpu_watts) : "",
                           use.peak_celsius ? absl::StrFormat("%.0f °C", *use.peak_celsius) : ""});
  }
  if (gpus) rows[0].insert(rows[0].end(), {"gpu", "peak gpu memory", "power", "hottest"});
  return rows;
}

}  // namespace muster
