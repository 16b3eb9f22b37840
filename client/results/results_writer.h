#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "client/results/downloads.h"
#include "client/results/job_log.h"
#include "report/job_history.h"

namespace muster {

// Writes a job's results as its events come, from a thread of its own. It works in rounds, each of
// which gives every log all that has come in one write, side by side. So slow storage only makes
// the rounds longer, and what fails in one is tried again in the next. One thread may call it.
class ResultsWriter {
 public:
  // It borrows `cluster`.
  ResultsWriter(Cluster& cluster, ResultsFolder folder, const v1::Job& job);
  // Writes the events that it still holds.
  ~ResultsWriter();

  // It waits only while storage is very far behind. The coordinator keeps the events meanwhile.
  void Take(const v1::ReadEventsResponse& news);

  // Writes all the rest, as far as it can, and returns the first failure. `history` gets what the
  // writing cost.
  absl::Status Close(const v1::Job& job, JobHistory& history);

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

  // The writing thread's, until that is stopped.
  std::vector<std::unique_ptr<JobLog>> logs_;
  Downloads downloads_;
  int64_t epoch_ = 0;  // The last that the logs were given.
  bool checkpoint_due_ = false;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<v1::Event> waiting_;
  std::jthread thread_;
};

}  // namespace muster
