#include "client/results_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "client/render.h"
#include "client/terminal.h"
#include "core/wire/checkpoint.h"
#include "core/wire/json.h"
#include "core/wire/messages.h"
#include "nlohmann/json.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEvents = "events.jsonl";
constexpr const char* kMetrics = "metrics.csv";
constexpr const char* kPrevious = "previous";
constexpr const char* kCheckpoint = "checkpoint.bin";
constexpr const char* kEarlierCheckpoint = "checkpoint-before.bin";
constexpr std::array kFiles = {"model.safetensors", "model.json",     "model.pt",
                               kProgramFile,        kEvalProgramFile, kEarlierCheckpoint,
                               kCheckpoint,         kMetrics,         kEvents};

// Names from the coordinator, or from a file, must not lead out of the folder.
bool IsPlainName(std::string_view name) {
  return !name.empty() && name.front() != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") ==
             std::string_view::npos;
}

// The job whose events the folder holds, or "unknown".
std::string Owner(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path / kEvents), line);
  Json first = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const bool named = first.is_object() && first["job_id"].is_string() &&
                     IsPlainName(first["job_id"].get<std::string>());
  return named ? first["job_id"].get<std::string>() : "unknown";
}

// Where a job's files go when they are set aside for the `copy`th time.
fs::path Aside(const fs::path& path, const std::string& owner, int copy) {
  return path / kPrevious / (copy == 1 ? owner : absl::StrCat(owner, "-", copy));
}

int CopiesAside(const fs::path& path, const std::string& owner) {
  std::error_code ignored;
  int copies = 0;
  while (fs::exists(Aside(path, owner, copies + 1), ignored)) ++copies;
  return copies;
}

// Those that a killed client left.
void RemoveCheckpointDrafts(const fs::path& path) {
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(path, ignored)) {
    if (file.extension() == ".part" && file.stem().stem() == kCheckpoint) fs::remove(file, ignored);
  }
}

// Returns where the files went, if there were any.
absl::StatusOr<std::optional<fs::path>> SetAside(const fs::path& path, const std::string& owner) {
  std::error_code error;
  const fs::path aside = Aside(path, owner, CopiesAside(path, owner) + 1);
  std::optional<fs::path> used;
  for (const char* name : kFiles) {
    if (!fs::exists(path / name, error)) continue;
    MUSTER_RETURN_IF_ERROR(MakeFolder(aside));
    fs::rename(path / name, aside / name, error);
    if (error) return absl::ErrnoToStatus(error.value(), (path / name).string());
    used = aside;
  }
  return used;
}

}  // namespace

absl::Status ResultsFolder::Check(const fs::path& path) {
  std::error_code error;
  fs::path nearest = fs::absolute(path, error);
  while (!fs::exists(nearest, error) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, error))
    return Invalid("--out: ", nearest.string(), " is not a folder");
  if (access(nearest.c_str(), W_OK | X_OK) != 0) {
    return Invalid("--out: ", nearest.string(), " cannot be written to");
  }
  return absl::OkStatus();
}

absl::StatusOr<ResultsFolder> ResultsFolder::Open(const fs::path& path, const std::string& job_id) {
  MUSTER_RETURN_IF_ERROR(MakeFolder(path));
  RemoveCheckpointDrafts(path);
  std::optional<fs::path> previous;
  if (const std::string owner = Owner(path); owner != job_id) {
    MUSTER_ASSIGN_OR_RETURN(previous, SetAside(path, owner));
  }
  MUSTER_ASSIGN_OR_RETURN(File events, File::Open(path / kEvents, O_WRONLY | O_CREAT | O_TRUNC));
  MUSTER_ASSIGN_OR_RETURN(MetricsFile metrics, MetricsFile::Open(path / kMetrics));
  return ResultsFolder(path, std::move(previous), std::move(events), std::move(metrics));
}

absl::Status ResultsFolder::Append(const v1::ReadEventsResponse& news) {
  std::string events;
  for (const v1::Event& event : news.events()) {
    events += EventJson(event);
    epoch_ = std::max({epoch_, event.epoch().epoch(), event.resumed().epoch()});
    if (event.has_epoch()) metrics_.Add(event.epoch());
    if (event.has_rewound()) {
      epoch_ = event.rewound().epoch();
      fetched_.reset();
      MUSTER_RETURN_IF_ERROR(metrics_.DropAfter(epoch_));
    }
    if (const std::string& origin = event.resumed().from_job(); IsPlainName(origin)) {
      const fs::path aside = Aside(path_, origin, CopiesAside(path_, origin));
      metrics_.Inherit(aside / kMetrics, event.resumed().epoch());
    }
  }
  MUSTER_RETURN_IF_ERROR(events_.Write(events));
  return metrics_.Flush();
}

absl::Status ResultsFolder::SaveCheckpoints(Cluster& cluster, const v1::Job& job) {
  MUSTER_RETURN_IF_ERROR(SaveFetchedIfDue());
  const auto& all = job.checkpoints();
  auto next = std::ranges::find(all, saved_ ? saved_->digest() : "", &v1::Checkpoint::digest);
  for (next = next == all.end() ? all.begin() : next + 1; next != all.end() && !fetched_; ++next) {
    absl::StatusOr<DraftFile> draft = cluster.FetchBlob(next->digest(), path_ / kCheckpoint);
    if (absl::IsNotFound(draft.status())) continue;  // A later one has taken its place.
    if (absl::IsDataLoss(draft.status())) {
      Tell(absl::StrCat("note: the checkpoint of step ", next->step(), " is damaged"));
      continue;
    }
    MUSTER_RETURN_IF_ERROR(draft.status());
    fetched_ = std::make_unique<Fetched>(*next, *std::move(draft));
    MUSTER_RETURN_IF_ERROR(SaveFetchedIfDue());
  }
  return absl::OkStatus();
}

absl::Status ResultsFolder::SaveFetchedIfDue() {
  if (!fetched_ || fetched_->checkpoint.epoch() > epoch_) return absl::OkStatus();
  const std::unique_ptr<Fetched> due = std::move(fetched_);
  std::error_code ignored;
  if (saved_) fs::rename(path_ / kCheckpoint, path_ / kEarlierCheckpoint, ignored);
  MUSTER_RETURN_IF_ERROR(due->draft.Commit(Durability::kSynced));
  saved_ = due->checkpoint;
  return absl::OkStatus();
}

absl::StatusOr<std::string> ResultsFolder::ReadCheckpoint(const fs::path& path) {
  absl::Status failure;
  for (const char* name : {kCheckpoint, kEarlierCheckpoint}) {
    absl::StatusOr<std::string> bytes = ReadFile(path / name);
    if (absl::IsNotFound(bytes.status())) continue;
    MUSTER_RETURN_IF_ERROR(bytes.status());
    absl::Status status = At((path / name).string(), DecodeCheckpoint(*bytes).status());
    if (!status.ok() && !absl::IsDataLoss(status)) return status;
    if (status.ok() && !failure.ok()) {
      Tell(absl::StrCat("note: ", failure.message(), "; taking the one before"));
    }
    if (status.ok()) return bytes;
    failure.Update(status);
  }
  if (!failure.ok()) return failure;
  std::error_code ignored;
  const fs::path earlier = path / kPrevious;
  return Invalid(path.string(), " has no ", kCheckpoint,
                 fs::exists(earlier, ignored) ? "; earlier jobs' are in " + earlier.string() : "");
}

absl::Status ResultsFolder::SaveArtifacts(Cluster& cluster, const v1::Job& job) const {
  for (const v1::Artifact& artifact : job.artifacts()) {
    if (!IsPlainName(artifact.name())) {
      return absl::DataLossError("the job has a result named \"" + artifact.name() + "\"");
    }
    MUSTER_ASSIGN_OR_RETURN(DraftFile draft,
                            cluster.FetchBlob(artifact.digest(), path_ / artifact.name()));
    MUSTER_RETURN_IF_ERROR(draft.Commit(Durability::kSynced));
  }
  return absl::OkStatus();
}

}  // namespace muster
