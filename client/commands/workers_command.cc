#include "client/commands/workers_command.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "client/cluster/cluster.h"
#include "client/terminal/event_printer.h"
#include "core/base/exit_codes.h"
#include "core/base/wording.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "nlohmann/json.hpp"
#include "report/format.h"

namespace muster {
namespace {

constexpr absl::Duration kWatchInterval = absl::Seconds(1);

Row GpuCells(const v1::DeviceStats& usage) {
  const auto bytes = [](int64_t count) { return ByteSize(static_cast<double>(count)); };
  return {usage.has_gpu_percent() ? Share(usage.gpu_percent(), 100) : "",
          usage.has_gpu_memory_bytes()
              ? bytes(usage.gpu_memory_bytes()) + " of " + bytes(usage.gpu_total_memory_bytes())
              : "",
          usage.has_gpu_power_watts() ? absl::StrFormat("%.0f W", usage.gpu_power_watts()) : "",
          usage.has_gpu_temperature_celsius()
              ? absl::StrFormat("%.0f °C", usage.gpu_temperature_celsius())
              : ""};
}

// Works out each worker's steps per second from one poll to the next.
class StepRates {
 public:
  std::string Of(const v1::Worker& worker) {
    const auto last = before_.find({worker.worker(), worker.job_id()});
    now_[{worker.worker(), worker.job_id()}] = worker.step();
    if (worker.step() == 0 || last == before_.end() || last->second > worker.step()) return "";
    return Abbreviate(static_cast<double>(worker.step() - last->second) / seconds_);
  }

  void NextPoll() {
    before_ = std::exchange(now_, {});
    seconds_ = clock_.Lap();
  }

 private:
  std::map<std::pair<std::string, std::string>, int64_t> before_, now_;
  Stopwatch clock_;
  double seconds_ = 0;
};

// `rates` is null without --watch.
std::string WorkersTable(const v1::ListWorkersResponse& listed, StepRates* rates) {
  if (listed.workers().empty()) return "no workers\n";
  const bool gpus = std::ranges::any_of(listed.workers(), [](const v1::Worker& worker) {
    return GpuCells(worker.usage()) != Row(4);
  });
  std::vector<Row> rows = {
      {"WORKER", "DEVICE", "THREADS", "STATE", "JOB", "STEP", "CPU", "MEMORY"}};
  if (gpus) rows[0].insert(rows[0].end(), {"GPU", "GPU_MEMORY", "POWER", "TEMPERATURE"});
  if (rates != nullptr) rows[0].emplace_back("STEPS/S");
  for (const v1::Worker& worker : listed.workers()) {
    const v1::DeviceStats& usage = worker.usage();
    Row& row = rows.emplace_back(Row{
        worker.worker(), worker.device(), absl::StrCat(worker.threads()), NameOf(worker.state()),
        worker.job_id(), worker.step() > 0 ? absl::StrCat(worker.step()) : "",
        usage.seconds() > 0 ? Share(usage.cpu_percent(), 100) : "",
        worker.has_usage() ? ByteSize(static_cast<double>(usage.memory_bytes())) : ""});
    if (gpus) std::ranges::move(GpuCells(usage), std::back_inserter(row));
    if (rates != nullptr) row.push_back(rates->Of(worker));
  }
  return AlignedTable(rows);
}

// Returns a line of JSON for each worker. Each line has the poll's `time`, if that is given.
std::string WorkersJson(const v1::ListWorkersResponse& listed, std::optional<double> time) {
  std::string text;
  for (const v1::Worker& worker : listed.workers()) {
    Json line = ToJson(worker);
    if (time) line["time"] = *time;
    absl::StrAppend(&text, Dump(line), "\n");
  }
  return text;
}

// Shows the workers each second, and returns only on an error.
absl::Status WatchWorkers(Cluster& cluster, const WorkersOptions& options) {
  const bool redraws =
      EventPrinter::StyleFor(options.json, /*following=*/true) == EventPrinter::Style::kBar;
  for (StepRates rates;; absl::SleepFor(kWatchInterval)) {
    MUSTER_ASSIGN_OR_RETURN(const auto listed, cluster.ListWorkers());
    rates.NextPoll();
    const double now = static_cast<double>(absl::ToUnixMillis(absl::Now())) / 1000;
    const auto busy =
        std::ranges::count(listed.workers(), v1::WORKER_STATE_BUSY, &v1::Worker::state);
    std::string text = absl::StrCat(LocalTime(now), "  ", Count(listed.workers_size(), "worker"),
                                    ", ", busy, " busy\n", WorkersTable(listed, &rates), "\n");
    // Each line covers the old one, since clearing the screen first would flicker.
    if (redraws) text = "\x1b[H" + absl::StrReplaceAll(text, {{"\n", "\x1b[K\n"}}) + "\x1b[J";
    MUSTER_RETURN_IF_ERROR(Print(options.json ? WorkersJson(listed, now) : text));
  }
}

}  // namespace

ExitCodeOr WorkersCommand(const WorkersOptions& options) {
  Cluster cluster = options.cluster.Connect();
  if (options.watch) return WatchWorkers(cluster, options);
  MUSTER_ASSIGN_OR_RETURN(const auto listed, cluster.ListWorkers());
  MUSTER_RETURN_IF_ERROR(
      Print(options.json ? WorkersJson(listed, std::nullopt) : WorkersTable(listed, nullptr)));
  return kExitDone;
}

}  // namespace muster
