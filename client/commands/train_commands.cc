// The commands that train.

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/commands/job_commands.h"
#include "client/terminal/event_printer.h"
#include "client/submit/launch.h"
#include "client/terminal/render.h"
#include "client/results/results_folder.h"
#include "client/submit/saved_model.h"
#include "core/base/exit_codes.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

// The model that train.init_from names. A job's id needs the user's cluster.
absl::StatusOr<SavedModel> FindInit(const Arguments& arguments, const JobFile& job,
                                    bool on_shared_cluster) {
  const std::string& name = job.spec.train().init_from();
  const fs::path base =
      job.origins.FlagOf("train.init_from") ? "" : fs::path(arguments.job_file).parent_path();
  if (std::error_code ignored; fs::is_directory(base / name, ignored)) {
    return SavedModel::LatestInFolder(base / name);
  }
  if (name.empty() || !std::ranges::all_of(name, absl::ascii_isalnum)) {
    return Invalid("there is no results folder ", (base / name).string());
  }
  if (!on_shared_cluster) {
    return Invalid("there is no results folder ", (base / name).string(),
                   ". For a job on a cluster, first run \"muster download ", name, " --out DIR\".");
  }
  Cluster cluster(arguments.cluster, arguments.reconnect());
  return SavedModel::LatestOfJob(cluster, name);
}

absl::StatusOr<int> Watch(const Arguments& arguments, Launch& launch, const v1::Job& job,
                          const Viewing& viewing) {
  if (!arguments.detach) return ExitCodeOf(launch.Follow(job.job_id(), viewing));
  MUSTER_RETURN_IF_ERROR(ReadJob(launch.cluster(), job.job_id(), /*follow=*/false,
                                 {Shown::kQueueing, arguments.json, "", viewing.first_seq})
                             .status());
  return kExitDone;
}

// `default_folder` gets a results folder named after the job, unless there is --out. Only a private
// cluster has one.
absl::StatusOr<int> Train(const Arguments& arguments, Launch& launch,
                          const std::string& default_folder) {
  MUSTER_ASSIGN_OR_RETURN(JobFile job, ReadJobFile(arguments.job_file, arguments.overrides));
  absl::StatusOr<std::string> checkpoint = "";
  if (arguments.resume) {
    if (arguments.out.empty()) return Invalid("--resume needs --out: the folder to go on from");
    checkpoint = ResultsFolder::ReadCheckpoint(arguments.out);
    MUSTER_RETURN_IF_ERROR(At("--resume", checkpoint.status()));
  }
  std::optional<v1::TrainedModel> resumed;
  if (arguments.resume) {
    MUSTER_ASSIGN_OR_RETURN(resumed, SavedModel::DescribeCheckpoint(*checkpoint));
  }
  std::optional<SavedModel> init;
  if (job.spec.train().has_init_from()) {
    // A checkpoint has all that its job inherited, so the origin need not exist any more.
    absl::StatusOr<SavedModel> found = arguments.resume
                                           ? SavedModel::FromCheckpoint(*checkpoint)
                                           : FindInit(arguments, job, default_folder.empty());
    MUSTER_RETURN_IF_ERROR(job.origins.Locate(At("train.init_from", found.status())));
    init = *std::move(found);
  }
  MUSTER_ASSIGN_OR_RETURN(
      Submission submission,
      Submission::Open(v1::JOB_KIND_TRAIN, std::move(job),
                       init ? std::optional(init->model) : std::nullopt, std::move(resumed)));
  MUSTER_RETURN_IF_ERROR(launch.Check(submission));
  if (init && !arguments.dry_run) MUSTER_RETURN_IF_ERROR(init->Send(launch.cluster()));
  if (arguments.resume) {
    MUSTER_ASSIGN_OR_RETURN(std::string digest,
                            launch.cluster().PutBlob(std::exchange(*checkpoint, "")));
    submission.GoOnFrom(std::move(digest));
  }
  MUSTER_ASSIGN_OR_RETURN(const auto submitted, launch.Submit(submission, arguments.dry_run));
  if (arguments.dry_run) {
    MUSTER_RETURN_IF_ERROR(Print(arguments.json ? DryRunJson(submitted) : DryRunYaml(submitted)));
    return kExitDone;
  }
  Viewing viewing{
      .json = arguments.json, .out = arguments.out, .resumes = arguments.resume, .advises = true};
  if (viewing.out.empty() && !default_folder.empty()) {
    viewing.out = default_folder + "/" + submitted.job().job_id();
  }
  return Watch(arguments, launch, submitted.job(), viewing);
}

}  // namespace

absl::StatusOr<int> RunCommand(const Arguments& arguments) {
  const std::string default_folder = "muster-results";
  if (arguments.out.empty() && !arguments.dry_run)
    MUSTER_RETURN_IF_ERROR(ResultsFolder::Check(default_folder));
  Launch launch(
      Launch::Private{arguments.verbose, arguments.out.empty() ? default_folder : arguments.out});
  return Train(arguments, launch, default_folder);
}

absl::StatusOr<int> SubmitCommand(const Arguments& arguments) {
  Launch launch(arguments.cluster, arguments.reconnect());
  return Train(arguments, launch, "");
}

absl::StatusOr<int> ResumeCommand(const Arguments& arguments) {
  v1::ResumeJobRequest request;
  request.set_job_id(arguments.job_id);
  request.set_request_id(NewRequestId());
  for (const std::string& flag : arguments.overrides) {
    const std::string& key = *request.add_keys() = flag.substr(0, flag.find('='));
    if (key.starts_with("data")) return Invalid("--set ", key, ": a resumed job keeps its data");
  }
  MUSTER_ASSIGN_OR_RETURN(const JobFile changes, ReadChanges(arguments.overrides));
  *request.mutable_changes() = changes.spec;
  Launch launch(arguments.cluster, arguments.reconnect());
  const absl::StatusOr<v1::Job> job = launch.cluster().ResumeJob(request);
  MUSTER_RETURN_IF_ERROR(changes.origins.Locate(job.status()));
  return Watch(arguments, launch, *job,
               {.json = arguments.json,
                .out = arguments.out,
                .first_seq = job->resumed_seq(),
                .advises = true});
}

}  // namespace muster
