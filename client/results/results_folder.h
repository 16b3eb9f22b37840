#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "core/base/status.h"
#include "core/wire/artifacts.h"

namespace muster {

// What a results folder holds beside a job's artifacts.
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kMetricsFile = "metrics.csv";
inline constexpr const char* kStepsFile = "steps.csv";
inline constexpr const char* kDevicesFile = "devices.csv";
inline constexpr const char* kScoresFile = "scores.csv";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kStorageFile = "storage.json";
inline constexpr const char* kTimesFile = "times.json";  // Until the job ends.
inline constexpr const char* kCheckpointFile = "checkpoint.bin";
inline constexpr const char* kEarlierCheckpointFile = "checkpoint-before.bin";
inline constexpr const char* kTensorBoardFolder = "tensorboard";
// An event file's name has both. Other programs' files in that folder are left alone.
inline constexpr const char* kTensorBoardPrefix = "events.out.tfevents.";
inline constexpr const char* kTensorBoardMark = ".muster-";

// The last of each names the job that the others are of, and so is the last to move.
inline constexpr std::array kModelFiles = {kWeightsFile, kScriptFile, kProgramFile,
                                           kEvalProgramFile, kCardFile};
inline constexpr std::array kLogFiles = {
    kEarlierCheckpointFile, kCheckpointFile, kReportFile,  kStorageFile, kTimesFile, kScoresFile,
    kDevicesFile,           kStepsFile,      kMetricsFile, kEventsFile};

// Names from the coordinator, or from a file, must not lead out of the folder.
bool IsPlainName(std::string_view name);

// A folder that is ready for one job's results. The logs of another job have moved into previous/,
// and its model follows once there is a new one, so reusing a folder loses nothing.
class ResultsFolder {
 public:
  // Fails if `path` could not be written to. It creates nothing.
  static absl::Status Check(const std::filesystem::path& path);

  // The bytes of the folder's last checkpoint that is not damaged.
  static absl::StatusOr<std::string> ReadCheckpoint(const std::filesystem::path& path);

  // If the job `resumes` from the folder's checkpoints, they also stay until it has its own.
  static absl::StatusOr<ResultsFolder> Open(const std::filesystem::path& path,
                                            const std::string& job_id, bool resumes);

  const std::filesystem::path& path() const { return path_; }

  // Call it when the job's own model is about to be put there.
  absl::Status SetModelAside(const std::string& job_id) const;
  // Where the files of an earlier job last went, if they did.
  std::optional<std::filesystem::path> FindAside(const std::string& job_id) const;
  // Brings that job's TensorBoard files back, so that its curves go on.
  void InheritTensorBoard(const std::string& job_id) const;

 private:
  explicit ResultsFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace muster
