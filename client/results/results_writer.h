#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "client/results/downloads.h"
#include "client/results/job_log.h"
#include "core/wire/json.h"
#include "report/job_history.h"

namespace muster {

// The background writer of a results folder: it saves a job's logs and checkpoints as its events
// come, on a thread that it owns. It works in rounds. In each, every log gets all that has come in
// one write, and the logs are written in parallel. So slow storage only makes the rounds longer,
// and what fails in one is tried again in the next. One thread may call it.
class ResultsWriter {
 public:
  // The writer borrows `cluster`.
  ResultsWriter(Cluster& cluster, ResultsFolder folder, const v1::Job& job);
  // Writes the events that it still holds.
  ~ResultsWriter();

  // Queues events for writing. It blocks only while storage is very far behind, and the coordinator
  // keeps later events meanwhile.
  void Take(const v1::ReadEventsResponse& news);

  // Writes the remaining logs and checkpoints, the model and the report, as far as it can, and
  // returns the first failure. It records in `history` what the writing cost.
  absl::Status Close(const v1::Job& job, const Json& located, JobHistory& history);

 private:
  void Work(const std::stop_token& stop);
  void Stop();
  absl::Status WriteLogs(const std::vector<v1::Event>& events);
  absl::Status FollowCheckpoints();
  absl::Status SaveModel(const v1::Job& job) const;
  absl::Status WriteTimes(const v1::Job& job) const;
  absl::Status WriteWhole(const char* name, const std::string& bytes) const;

  Cluster& cluster_;
  const ResultsFolder folder_;
  const std::string job_id_;
  StorageMeter meter_;

  // Only `thread_` uses the members of this group, until it is stopped.
  std::vector<std::unique_ptr<JobLog>> logs_;
  Downloads downloads_;
  int64_t epoch_ = 0;  // The last epoch that the logs were given.
  bool checkpoint_due_ = false;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<v1::Event> waiting_;
  std::jthread thread_;
};

}  // namespace muster
