#include "client/commands/model_commands.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "client/job_file/source_yaml.h"
#include "client/predict/predictions_file.h"
#include "client/submit/launch.h"
#include "client/submit/saved_model.h"
#include "client/terminal/terminal.h"
#include "core/base/exit_codes.h"
#include "core/wire/artifacts.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

// An evaluation or a prediction that is ready to submit: its cluster, its job and its model.
struct ModelJob {
  std::unique_ptr<Launch> launch;
  JobFile job;
  std::optional<SavedModel> saved;  // Absent for an untrained job file.

  // `spill_parent` is passed to PrivateCluster::Start, if the cluster is private.
  static absl::StatusOr<ModelJob> Of(const ApplyOptions& options, v1::JobKind kind,
                                     const std::string& spill_parent) {
    std::error_code ignored;
    const std::string& model = options.model;
    const bool local = fs::exists(model, ignored);
    const bool untrained = local && !fs::is_directory(model, ignored);
    if (!local && !std::ranges::all_of(model, absl::ascii_isalnum))
      return Invalid("there is no results folder ", model);
    if (untrained && (kind == v1::JOB_KIND_PREDICT || fs::path(model).stem() == "model")) {
      return Invalid(model, " is a file; give a job id or a results folder");
    }
    std::optional<SourceSpec> data;
    if (!options.data.empty()) {
      MUSTER_ASSIGN_OR_RETURN(data, ReadSourceArguments("--data", options.data));
    }
    MUSTER_ASSIGN_OR_RETURN(JobFile job, untrained ? ReadJobFile(model, options.overrides)
                                                   : ReadApplyOverrides(options.overrides));
    if (data) job.UseForTest(*std::move(data));
    if (!job.spec.data().has_test())
      return Invalid("--data is required: the rows to apply the model to");
    if (!options.history.empty()) {
      if (untrained) return Invalid("--history: a job file's history is its data.train");
      MUSTER_ASSIGN_OR_RETURN(SourceSpec history,
                              ReadSourceArguments("--history", options.history));
      job.UseForHistory(std::move(history));
    }

    ModelJob model_job{
        local && !options.cluster.address_given
            ? std::make_unique<Launch>(Launch::Private{options.verbose, spill_parent})
            : std::make_unique<Launch>(options.cluster.endpoint, options.cluster.reconnect),
        std::move(job)};
    if (untrained) return model_job;
    MUSTER_ASSIGN_OR_RETURN(model_job.saved,
                            local ? SavedModel::FromFolder(model)
                                  : SavedModel::FromJob(model_job.launch->cluster(), model));
    return model_job;
  }

  absl::StatusOr<v1::SubmitJobResponse> Submit(v1::JobKind kind, KeptColumns* kept) {
    MUSTER_ASSIGN_OR_RETURN(
        Submission submission,
        Submission::Open(kind, job, saved ? std::optional(saved->model) : std::nullopt));
    MUSTER_RETURN_IF_ERROR(launch->Check(submission));
    if (saved) MUSTER_RETURN_IF_ERROR(saved->Send(launch->cluster()));
    return launch->Submit(submission, /*dry_run=*/false, kept);
  }
};

}  // namespace

ExitCodeOr EvaluateCommand(const EvaluateOptions& options) {
  MUSTER_ASSIGN_OR_RETURN(const auto lock, ClaimResultsFolder(options.out));
  if (std::error_code ignored;
      !options.out.empty() && fs::exists(fs::path(options.out) / kCardFile, ignored)) {
    return Invalid("--out: ", options.out, " holds a model; name another folder for the scores");
  }
  MUSTER_ASSIGN_OR_RETURN(ModelJob model_job,
                          ModelJob::Of(options, v1::JOB_KIND_EVALUATE, options.out));
  v1::DataPart& test = *model_job.job.spec.mutable_data()->mutable_test();
  if (options.last) test.set_last(*options.last);
  if (options.after) test.set_after(*options.after);
  if (options.stride) test.set_stride(*options.stride);
  MUSTER_ASSIGN_OR_RETURN(const auto submitted, model_job.Submit(v1::JOB_KIND_EVALUATE, nullptr));
  return ExitCodeOf(model_job.launch->Follow(submitted.job().job_id(),
                                             {.json = options.json, .out = options.out}));
}

ExitCodeOr PredictCommand(const PredictOptions& options) {
  const bool piped = options.out_file == kStandardInput;
  if (piped && options.json) return Invalid("--json and --out - both need standard output");
  std::error_code ignored;
  const fs::path spill_parent = piped ? "" : fs::absolute(options.out_file, ignored).parent_path();
  MUSTER_ASSIGN_OR_RETURN(ModelJob model_job,
                          ModelJob::Of(options, v1::JOB_KIND_PREDICT, spill_parent));
  // NOLINTBEGIN(bugprone-unchecked-optional-access): `saved` and `job.test` are set.
  v1::TrainedModel model = model_job.saved->model;
  if (model.schema().has_series() && !options.keep.empty()) {
    return Invalid("--keep: a forecast has no row of the source to keep columns of");
  }
  if (const auto& levels = model_job.job.spec.model().quantiles(); !levels.empty()) {
    *model.mutable_spec()->mutable_model()->mutable_quantiles() = levels;
  }
  if (model_job.job.spec.model().has_output()) model.mutable_schema()->set_raw_output(true);
  // Nothing else would say which image a prediction is for.
  std::vector<std::string> keep = options.keep;
  if (!model_job.job.test->images.empty() && std::ranges::count(keep, "path") == 0)
    keep.insert(keep.begin(), "path");
  KeptColumns kept(keep);
  PredictionsFile file{options.out_file, PredictionRows::For(model, kept)};
  MUSTER_RETURN_IF_ERROR(file.Check(*model_job.job.test));
  if (model_job.job.train) MUSTER_RETURN_IF_ERROR(file.Check(*model_job.job.train));
  // NOLINTEND(bugprone-unchecked-optional-access)
  MUSTER_ASSIGN_OR_RETURN(const auto submitted, model_job.Submit(v1::JOB_KIND_PREDICT, &kept));
  if (submitted.local_times()) {
    model.mutable_schema()->mutable_series()->set_local(true);
    file.rows = PredictionRows::For(model, kept);
  }
  // Ctrl-C cancels the job, since only this process has the kept columns to join to its outputs.
  MUSTER_ASSIGN_OR_RETURN(
      const v1::Job job,
      model_job.launch->Follow(submitted.job().job_id(),
                               {piped ? Shown::kNotices : Shown::kAll, options.json},
                               /*may_detach=*/false));
  if (job.state() != v1::JOB_STATE_SUCCEEDED) return ExitCodeOf(job);
  MUSTER_ASSIGN_OR_RETURN(const int64_t rows, file.Save(model_job.launch->cluster(), job));
  if (!piped && !options.json)
    Tell(absl::StrCat(Count(rows, "prediction"), " saved in ", file.path));
  return kExitDone;
}

}  // namespace muster
