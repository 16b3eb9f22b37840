#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "core/base/status.h"
#include "core/wire/artifacts.h"

namespace muster {

// The names of the files that a results folder holds beside a job's artifacts.
inline constexpr const char* kEventsFile = "events.jsonl";
inline constexpr const char* kMetricsFile = "metrics.csv";
inline constexpr const char* kStepsFile = "steps.csv";
inline constexpr const char* kDevicesFile = "devices.csv";
inline constexpr const char* kScoresFile = "scores.csv";
inline constexpr const char* kTrialsFile = "trials.csv";
inline constexpr const char* kBestFile = "best.yaml";
inline constexpr const char* kReportFile = "report.html";
inline constexpr const char* kStorageFile = "storage.json";
inline constexpr const char* kTimesFile = "times.json";  // Exists until the job ends.
inline constexpr const char* kCheckpointFile = "checkpoint.bin";
inline constexpr const char* kEarlierCheckpointFile = "checkpoint-before.bin";
inline constexpr const char* kTensorBoardFolder = "tensorboard";
// The name of an event file of Muster's has the prefix and the mark. Other programs' files in the
// TensorBoard folder are left alone.
inline constexpr const char* kTensorBoardPrefix = "events.out.tfevents.";
inline constexpr const char* kTensorBoardMark = ".muster-";

// The files of a model, and the files of a job's logs. The last file of each list names the job
// that the others belong to, and so is the last to be moved.
inline constexpr std::array kModelFiles = {kWeightsFile,     kScriptFile,    kProgramFile,
                                           kEvalProgramFile, kFunctionsFile, kOnnxFile,
                                           kBestFile,        kCardFile};
inline constexpr std::array kLogFiles = {
    kEarlierCheckpointFile, kCheckpointFile, kReportFile, kStorageFile, kTimesFile, kScoresFile,
    kDevicesFile,           kStepsFile,      kTrialsFile, kMetricsFile, kEventsFile};

// Whether `name` is safe as a file name. A name from the coordinator, or from a file, must not lead
// out of the folder.
bool IsPlainName(std::string_view name);

// A results folder (--out) that is ready for one job. Another job's logs have been moved into
// previous/, and its model follows once there is a new one, so reusing a folder loses nothing. The
// object holds only the path, so any thread may call it.
class ResultsFolder {
 public:
  // Fails if `path` could not be written to. It creates nothing.
  static absl::Status Check(const std::filesystem::path& path);

  // The bytes of the folder's last checkpoint that is not damaged.
  static absl::StatusOr<std::string> ReadCheckpoint(const std::filesystem::path& path);

  // Makes the folder if need be, and moves another job's logs aside. If the job `resumes` from the
  // folder's checkpoints, copies of them stay until it has its own.
  static absl::StatusOr<ResultsFolder> Open(const std::filesystem::path& path,
                                            const std::string& job_id, bool resumes);

  const std::filesystem::path& path() const { return path_; }

  // Moves another job's model into previous/. Call it just before saving the model of `job_id`.
  absl::Status SetModelAside(const std::string& job_id) const;
  // The folder in previous/ that the files of `job_id` were last moved to, if there is one.
  std::optional<std::filesystem::path> FindAside(const std::string& job_id) const;
  // Copies the TensorBoard files of the earlier job `job_id` back from previous/, so that a job
  // that resumes it continues its curves.
  void InheritTensorBoard(const std::string& job_id) const;

 private:
  explicit ResultsFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace muster
