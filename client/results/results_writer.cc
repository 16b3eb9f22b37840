#include "client/results/results_writer.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "client/results/own_files.h"
#include "client/terminal/job_yaml.h"
#include "client/terminal/render.h"
#include "client/terminal/terminal.h"
#include "core/wire/json.h"
#include "nlohmann/json.hpp"
#include "report/report.h"

namespace muster {
namespace {

constexpr std::chrono::milliseconds kInterval(500);
constexpr size_t kMostWaitingEvents = 200'000;

// The log events.jsonl, which has a line for each event.
class JsonLog : public JobLog {
 public:
  using JobLog::JobLog;

  void Add(const v1::Event& event) override { file().Append(EventJson(event)); }
};

// Runs each task on a thread of its own, so that their waits for storage overlap.
class ParallelTasks {
 public:
  template <typename Task>
  void Start(Task task) {
    running_.push_back(std::async(std::launch::async, std::move(task)));
  }

  // Waits for all, and returns the first failure.
  absl::Status Join() {
    absl::Status status;
    for (std::future<absl::Status>& task : std::exchange(running_, {})) status.Update(task.get());
    return status;
  }

 private:
  std::vector<std::future<absl::Status>> running_;
};

}  // namespace

ResultsWriter::ResultsWriter(Cluster& cluster, ResultsFolder folder, const v1::Job& job)
    : cluster_(cluster),
      folder_(std::move(folder)),
      job_id_(job.job_id()),
      logs_(MakeCsvLogs(folder_)),
      downloads_(cluster, folder_.path(), meter_) {
  logs_.push_back(std::make_unique<JsonLog>(folder_.path() / kEventsFile));
  logs_.push_back(MakeTensorBoardLog(folder_, job));
  thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
}

ResultsWriter::~ResultsWriter() {
  if (!thread_.joinable()) return;
  Stop();
  WriteLogs(waiting_).IgnoreError();
}

void ResultsWriter::Take(const v1::ReadEventsResponse& news) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.size() < kMostWaitingEvents; });
  waiting_.insert(waiting_.end(), news.events().begin(), news.events().end());
}

void ResultsWriter::Work(const std::stop_token& stop) {
  bool failing = false;
  while (true) {
    std::unique_lock lock(mutex_);
    if (changed_.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) return;
    const std::vector<v1::Event> events = std::exchange(waiting_, {});
    lock.unlock();
    changed_.notify_all();

    // Workers send their time accounts with their device stats, so times.json is rewritten then.
    ParallelTasks times;
    if (std::ranges::any_of(events, &v1::Event::has_device)) {
      times.Start([this] {
        MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster_.GetJob(job_id_));
        return WriteTimes(job);
      });
    }
    absl::Status status = WriteLogs(events);
    times.Join().IgnoreError();  // No result is lost without times.json.
    status.Update(FollowCheckpoints());
    if (std::exchange(failing, !status.ok()) == !status.ok()) continue;
    Tell(failing ? absl::StrCat(status.message(), "; the job goes on, and this will be tried again")
                 : "the results are being saved again");
  }
}

void ResultsWriter::Stop() {
  thread_.request_stop();
  thread_.join();
}

absl::Status ResultsWriter::WriteLogs(const std::vector<v1::Event>& events) {
  for (const v1::Event& event : events) {
    for (const std::unique_ptr<JobLog>& log : logs_) log->Add(event);
    epoch_ = std::max({epoch_, event.epoch().epoch(), event.resumed().epoch()});
    checkpoint_due_ |= event.has_checkpoint() || event.has_resumed();
    if (!event.has_rewound()) continue;
    epoch_ = event.rewound().epoch();
    downloads_.ForgetFetched();
  }
  ParallelTasks writes;
  for (const std::unique_ptr<JobLog>& log : logs_) {
    if (log->file().behind()) writes.Start([this, &log] { return log->file().Flush(meter_); });
  }
  return writes.Join();
}

absl::Status ResultsWriter::FollowCheckpoints() {
  if (!checkpoint_due_ && !downloads_.waiting()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const v1::Job job, cluster_.GetJob(job_id_));
  MUSTER_RETURN_IF_ERROR(downloads_.SaveCheckpoints(job, epoch_));
  checkpoint_due_ = false;
  return absl::OkStatus();
}

// Any earlier model stays until the whole of this one is on disk.
absl::Status ResultsWriter::SaveModel(const v1::Job& job) const {
  if (job.artifacts().empty()) return absl::OkStatus();
  std::vector<v1::Artifact> artifacts(job.artifacts().begin(), job.artifacts().end());
  // model.json shows that the other files are Muster's, so it is committed first.
  std::ranges::partition(artifacts,
                         [](const v1::Artifact& each) { return each.name() == kCardFile; });
  std::vector<std::optional<DraftFile>> drafts(artifacts.size());
  ParallelTasks fetches;
  for (size_t i = 0; i < artifacts.size(); ++i) {
    fetches.Start([&, i] {
      MUSTER_ASSIGN_OR_RETURN(DraftFile draft, downloads_.FetchArtifact(artifacts[i]));
      drafts[i].emplace(std::move(draft));
      return absl::OkStatus();
    });
  }
  MUSTER_RETURN_IF_ERROR(fetches.Join());
  MUSTER_RETURN_IF_ERROR(folder_.SetModelAside(job_id_));
  for (std::optional<DraftFile>& draft : drafts) {
    if (draft) MUSTER_RETURN_IF_ERROR(draft->Commit(Durability::kUnsynced));
  }
  return SyncFolder(folder_.path());
}

absl::Status ResultsWriter::Close(const v1::Job& job, const Json& located, JobHistory& history) {
  const Stopwatch closing;
  MUSTER_RETURN_IF_ERROR(MakeFolder(folder_.path()));  // It may have vanished.
  ParallelTasks files;
  files.Start([&] {
    MUSTER_RETURN_IF_ERROR(SaveModel(job));
    if (!job.result().has_search()) return absl::OkStatus();
    return WriteWhole(kBestFile, BestYaml(job.result().search(), located));
  });
  Stop();
  absl::Status status = WriteLogs(std::exchange(waiting_, {}));
  status.Update(downloads_.SaveCheckpoints(job, epoch_));
  status.Update(files.Join());

  v1::StorageUse& storage = history.results_storage = meter_.use();
  std::error_code ignored;
  const std::string path = std::filesystem::absolute(folder_.path(), ignored);
  storage.set_path(Json::parse(Dump(path)).get<std::string>());  // As UTF-8.
  storage.set_closing_seconds(closing.Seconds());
  files.Start([&] { return WriteWhole(kStorageFile, JsonLine(storage)); });
  files.Start([&] { return WriteTimes(job); });
  status.Update(WriteWhole(kReportFile, ReportHtml(history)));
  status.Update(files.Join());
  return status;
}

absl::Status ResultsWriter::WriteTimes(const v1::Job& job) const {
  if (job.has_so_far()) return WriteWhole(kTimesFile, JsonLine(job.so_far()));
  std::error_code ignored;
  std::filesystem::remove(folder_.path() / kTimesFile, ignored);
  return absl::OkStatus();
}

absl::Status ResultsWriter::WriteWhole(const char* name, const std::string& bytes) const {
  MUSTER_RETURN_IF_ERROR(CheckOwnFiles(folder_.path(), {&name, 1}));
  return WriteFile(folder_.path() / name, bytes, Durability::kUnsynced);
}

}  // namespace muster
