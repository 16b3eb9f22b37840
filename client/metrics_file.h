#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "core/wire/files.h"
#include "muster/v1/job.pb.h"

namespace muster {

// A CSV file with one row for each epoch of a job.
class MetricsFile {
 public:
  // Starts it afresh.
  static absl::StatusOr<MetricsFile> Open(const std::filesystem::path& path);

  // Begins with the rows up to `epoch` of the job that this one goes on from, if they can be read.
  void Inherit(const std::filesystem::path& path, int64_t epoch);
  void Add(const v1::EpochStats& stats);
  absl::Status DropAfter(int64_t epoch);
  absl::Status Flush();

 private:
  explicit MetricsFile(File file) : file_(std::move(file)) {}

  void AddRow(int64_t epoch, std::string_view row);

  File file_;
  std::vector<std::string> columns_;
  std::string pending_;
  size_t written_ = 0;
  std::vector<std::pair<int64_t, size_t>> starts_;  // Each row's epoch and offset.
};

}  // namespace muster
