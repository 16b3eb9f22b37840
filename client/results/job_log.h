#pragma once

#include <filesystem>
#include <memory>
#include <utility>
#include <vector>

#include "client/results/log_file.h"
#include "client/results/results_folder.h"
#include "muster/v1/job.pb.h"

namespace muster {

// One log of a results folder: it turns a job's events, from the first on, into the contents of a
// file, which it owns. One thread at a time may call it.
class JobLog {
 public:
  explicit JobLog(std::filesystem::path path) : file_(std::move(path)) {}
  virtual ~JobLog() = default;

  virtual void Add(const v1::Event& event) = 0;
  LogFile& file() { return file_; }

 private:
  LogFile file_;
};

// The CSV and TensorBoard logs borrow `folder`.
std::vector<std::unique_ptr<JobLog>> MakeCsvLogs(const ResultsFolder& folder);
std::unique_ptr<JobLog> MakeTensorBoardLog(const ResultsFolder& folder, const v1::Job& job);

}  // namespace muster
