#include "worker/search/trial.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/wire/accounts.h"
#include "core/wire/search.h"
#include "engine/api/safetensors.h"
#include "engine/ensembles/forecast_selection.h"
#include "engine/train/inference.h"
#include "engine/train/trainer.h"
#include "worker/job/job_blobs.h"
#include "worker/job/records.h"
#include "worker/meters/fit_account.h"
#include "worker/search/blend.h"
#include "worker/task/held_out_windows.h"

namespace muster {
namespace {

// How fast a trial's weights become the search's files, with all their copies and digests.
constexpr double kClosingBytesPerSecond = 40e6;
// What each of a candidate's deciles adds to the time that choosing an ensemble takes.
constexpr double kChoosingSecondsPerValue = 2e-7;

// Whether a trial is judged after `done` of its `all` epochs or folds: after a fifth, and after
// about half.
bool IsRung(int64_t done, int64_t all) {
  const auto at = [all](double share) {
    return std::max<int64_t>(1, std::llround(share * static_cast<double>(all)));
  };
  return done < all && (done == at(0.2) || done == at(0.45));
}

// Makes `mean` the mean of its own scores and of `more`, by their samples.
void AddScores(v1::Scores more, v1::Scores& mean) {
  const auto* reflection = v1::Scores::GetReflection();
  more.set_num_samples(mean.num_samples() + more.num_samples());
  const double earlier =
      static_cast<double>(mean.num_samples()) / static_cast<double>(more.num_samples());
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection->ListFields(mean, &fields);
  for (const auto* field : fields) {
    if (field->cpp_type() != google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE) continue;
    const double own = reflection->GetDouble(mean, field);
    const double added = reflection->GetDouble(more, field);
    if (std::isnan(own)) continue;
    reflection->SetDouble(&more, field, std::isnan(added) ? own : std::lerp(added, own, earlier));
  }
  more.clear_classes();
  more.clear_confusion();
  mean = std::move(more);
}

class TrialRun : private FitObserver {
 public:
  TrialRun(const TrialSlot& slot, const v1::TrialOrder& order) : slot_(slot), order_(order) {
    *report_.mutable_order() = order;
    trial_.set_trial(order.trial());
    *trial_.mutable_settings() = order.settings();
    trial_.set_state(v1::TRIAL_STATE_COMPLETE);
    *outcome_.mutable_spec() = order.spec();
  }

  v1::TrialReport Run() && {
    const Stopwatch clock;
    absl::Status status;
    try {
      status = TrainFolds();
    } catch (const std::bad_alloc&) {
      status = absl::ResourceExhaustedError("the trial does not fit in memory");
    }
    if (!status.ok()) {
      trial_.set_state(absl::IsOutOfRange(status) ? v1::TRIAL_STATE_DIVERGED
                                                  : v1::TRIAL_STATE_FAILED);
      trial_.set_error(status.message());
      trial_.clear_score();
      trial_.clear_validation();
    }
    trial_.set_seconds(clock.Seconds());
    return std::move(report_);
  }

 private:
  bool running() const { return trial_.state() == v1::TRIAL_STATE_COMPLETE; }

  absl::Status TrainFolds() {
    for (int fold = 0; fold < folds_ && running(); ++fold) {
      MUSTER_RETURN_IF_ERROR(TrainFold(fold));
      if (running() && scored_ > 0 && IsRung(fold + 1, folds_)) Judge(trial_.score());
    }
    if (trial_.state() == v1::TRIAL_STATE_PRUNED) trial_.clear_validation();
    if (running() && scored_ == 0)
      return Invalid("search.metric: ", search_.metric(), " is undefined on the validation data");
    if (trial_.state() == v1::TRIAL_STATE_PRUNED || scored_ == 0 || !MayBeKept())
      return absl::OkStatus();
    if (running() && slot_.plan.has_refit()) MUSTER_RETURN_IF_ERROR(Refit());
    const std::string bytes = outcome_.SerializeAsString();
    AddClosingTime(static_cast<double>(bytes.size()) / kClosingBytesPerSecond);
    MUSTER_ASSIGN_OR_RETURN(*trial_.mutable_outcome(),
                            PutOnceThereIsRoom(slot_.reader.client, bytes, slot_.reader.stop));
    return absl::OkStatus();
  }

  absl::Status TrainFold(int fold) {
    const Stopwatch loading;
    MUSTER_ASSIGN_OR_RETURN(const auto job,
                            SlotJob::Make(slot_, TrialPlan(slot_.plan, order_.spec(), fold)));
    const std::optional<FitConfig>& fit = job->config.fit;
    if (!fit) return absl::InternalError("the trial does not train");
    Task& task = *job->task;
    MUSTER_RETURN_IF_ERROR(LoadFirstWeights(job->plan, slot_.reader, task.engine()));
    AddClosingTime(loading.Seconds());
    MUSTER_ASSIGN_OR_RETURN(const auto train, task.LoadTraining(*fit));
    MUSTER_ASSIGN_OR_RETURN(const auto held_out, task.LoadHeldOut(job->plan.validation()));
    Trainer trainer(*fit, {task.engine(), *train, *this, &held_out->samples(), &task.validator()});
    epochs_ = fit->plan.epochs();
    MUSTER_ASSIGN_OR_RETURN(const std::optional<FitResult> fitted, Fit(trainer, *train));
    if (!fitted || !fitted->validation) return absl::OkStatus();

    Deciles deciles;
    MUSTER_ASSIGN_OR_RETURN(
        const Scores scores,
        CompleteScores(*fitted->validation, trainer.progress(), *held_out, deciles));
    AddScores(ToMessage(scores, task.schema().target()), *trial_.mutable_validation());
    // A small fold may have no score, as when it lacks a class.
    if (const std::optional<double> score = ScoreOf(scores)) {
      const auto rows = static_cast<double>(scores.ledger.count);
      scored_ += rows;
      trial_.set_score(std::lerp(trial_.score(), *score, rows / scored_));
    }
    trial_.set_folds(fold + 1);
    if (folds_ == 1 && !MayBeKept()) return absl::OkStatus();
    v1::TrialOutcome::Network& network = *outcome_.add_networks();
    network.set_safetensors(ToSafetensors(fitted->weights));
    network.mutable_outputs()->Assign(deciles.begin(), deciles.end());
    if (!MakesEnsemble(search_) || slot_.plan.has_series()) return absl::OkStatus();
    return AddOutputs(task.engine(), held_out->samples(), network);
  }

  // Adds a forecaster's backtest to its `quick` scores, if the search needs that. It also notes the
  // time that the search's model will take to be scored.
  absl::StatusOr<Scores> CompleteScores(const Scores& quick, const FitProgress& progress,
                                        Task::HeldOut& held_out, Deciles& deciles) {
    const auto validated = static_cast<double>(quick.ledger.count);
    const auto tested = static_cast<double>(slot_.plan.test().ledger().count());
    auto* series = dynamic_cast<HeldOutWindows*>(&held_out);
    const bool ensemble = MakesEnsemble(search_);
    if (series == nullptr || (!ensemble && search_.metric() == "loss")) {
      const double once =
          progress.validate_seconds / static_cast<double>(std::max<int64_t>(1, progress.epochs));
      const double paths = 1 + order_.spec().model().paths() / 4.0;
      AddClosingTime(once * paths * (1 + tested / validated));
      return quick;
    }
    const auto keep = [&](const Forecast& forecast) {
      if (ensemble) KeepDeciles(series->windows(), forecast, deciles);
      return absl::OkStatus();
    };
    const Stopwatch clock;
    absl::StatusOr<Scores> scores = series->Complete(quick, {alone_, slot_.reader.stop}, keep);
    AddClosingTime(clock.Seconds() * ((ensemble ? 0 : 1) + tested / validated) +
                   kChoosingSecondsPerValue * static_cast<double>(deciles.size()));
    return scores;
  }

  // Trains the network on, with the validation time too. If that is cut short, or diverges, the
  // network keeps the weights that were scored.
  absl::Status Refit() {
    MUSTER_ASSIGN_OR_RETURN(const auto job,
                            SlotJob::Make(slot_, RefitPlan(slot_.plan, order_.spec())));
    const std::optional<FitConfig>& fit = job->config.fit;
    if (!fit) return absl::InternalError("the refit does not train");
    Engine& engine = job->task->engine();
    std::string& weights = *outcome_.mutable_networks(0)->mutable_safetensors();
    MUSTER_RETURN_IF_ERROR(ImportWeights(weights, job->plan.spec().model(), engine));
    MUSTER_ASSIGN_OR_RETURN(const auto train, job->task->LoadTraining(*fit));
    Trainer trainer(*fit, {engine, *train, *this});
    const absl::StatusOr<std::optional<FitResult>> fitted = Fit(trainer, *train);
    if (!fitted.ok())
      return absl::IsOutOfRange(fitted.status()) ? absl::OkStatus() : fitted.status();
    if (const std::optional<FitResult>& result = *fitted; result && running())
      weights = ToSafetensors(result->weights);
    return absl::OkStatus();
  }

  // Returns nothing if the trial is pruned.
  absl::StatusOr<std::optional<FitResult>> Fit(Trainer& trainer, const Samples& train) {
    report_.add_folds();
    FitAccount account;
    account_ = &account;
    train_ = &train;
    account.Begin();
    const std::stop_callback on_end(slot_.reader.stop, [this] { stop_.request_stop(); });
    absl::StatusOr<FitResult> fitted = trainer.Fit(alone_, stop_.get_token());
    if (absl::IsCancelled(fitted.status()) && trial_.state() == v1::TRIAL_STATE_CUT)
      fitted = trainer.EndNow(alone_, slot_.reader.stop);
    const FitProgress& progress = trainer.progress();
    trial_.set_steps(trial_.steps() + progress.step);
    trial_.set_epochs(trial_.epochs() + progress.epochs);
    trial_.set_fit_seconds(trial_.fit_seconds() + progress.fit_seconds);
    v1::Measured measured;
    account.Describe(measured);
    AddAccount(measured.account(), 1, *report_.mutable_account());
    if (trial_.state() == v1::TRIAL_STATE_PRUNED) return std::nullopt;
    MUSTER_RETURN_IF_ERROR(fitted.status());
    return *std::move(fitted);
  }

  absl::Status AddOutputs(Engine& engine, Samples& held_out,
                          v1::TrialOutcome::Network& network) const {
    const auto keep = [&](const Batch& batch, std::span<const float> outputs) {
      const auto width = static_cast<int>(std::ssize(outputs) / batch.rows());
      for (const int64_t row : RowsToBlend(slot_.plan, width, batch)) {
        const std::span<const float> own = outputs.subspan(row * width, width);
        network.mutable_outputs()->Add(own.begin(), own.end());
      }
      return absl::OkStatus();
    };
    return Inference()
        .Run(engine, held_out, {0, held_out.size()}, slot_.reader.stop, keep)
        .status();
  }

  void AddClosingTime(double seconds) {
    trial_.set_closing_seconds(trial_.closing_seconds() + seconds);
  }

  bool MayBeKept() const { return Badness(search_.mode(), trial_.score()) <= order_.keep_bar(); }

  std::optional<double> ScoreOf(const Scores& scores) const {
    const std::optional<double> score = scores.Named(search_.metric());
    if (!score || !std::isnan(*score)) return score;
    // Where all values are zero, or flat, forecasters tie. Their ensemble can still be chosen.
    return scores.forecast && MakesEnsemble(search_) ? std::optional(0.0) : std::nullopt;
  }

  // Records the score at the next rung, and prunes the trial if that is behind the rung's bar.
  void Judge(double score) {
    const int rung = trial_.rungs_size();
    trial_.add_rungs(score);
    if (rung >= order_.bars_size() || Badness(search_.mode(), score) <= order_.bars(rung)) return;
    trial_.set_state(v1::TRIAL_STATE_PRUNED);
    trial_.set_score(score);
    stop_.request_stop();
  }

  void OnStep(const StepRecord& record) override {
    slot_.totals.steps.fetch_add(1, std::memory_order_relaxed);
    slot_.totals.samples.fetch_add(record.own_samples, std::memory_order_relaxed);
    account_->AddStep(record.own_samples, train_->waited());
  }

  void OnEpoch(const EpochRecord& record) override {
    v1::EpochRecord& message = *report_.mutable_folds()->rbegin()->add_epochs() = ToMessage(record);
    message.mutable_stats()->clear_validation();  // The audit does not read the scores.
    // The trials of `auto` differ in length, so their epochs cannot be compared.
    if (folds_ > 1 || IsAuto(slot_.plan.spec()) || !record.validation) return;
    const std::optional<double> score = ScoreOf(*record.validation);
    if (!score) return;
    if (!best_ || Badness(search_.mode(), *score) < Badness(search_.mode(), *best_)) best_ = score;
    if (running() && IsRung(record.epoch, epochs_)) Judge(*best_);
  }

  absl::Status BetweenSteps() override {
    if (slot_.options.hooks.at_test_point) slot_.options.hooks.at_test_point("step");
    if (running() && slot_.cut.stop_requested()) {
      trial_.set_state(v1::TRIAL_STATE_CUT);
      stop_.request_stop();
    }
    return account_->CompareWaits(alone_, /*last=*/false);
  }

  const TrialSlot& slot_;
  const v1::TrialOrder& order_;
  const v1::SearchSpec& search_ = slot_.plan.spec().search();
  const int folds_ = FoldsOf(slot_.plan);
  v1::TrialReport report_;
  v1::Trial& trial_ = *report_.mutable_trial();
  v1::TrialOutcome outcome_;
  SoloCollective alone_;
  std::stop_source stop_;
  std::optional<double> best_;  // The best score of an epoch so far, if there is one fold.
  double scored_ = 0;           // The held-out rows that the trial's score is of.
                                // These three are of the fold that is training.
  int64_t epochs_ = 0;
  FitAccount* account_ = nullptr;
  const Samples* train_ = nullptr;
};

}  // namespace

v1::TrialReport RunTrial(const TrialSlot& slot, const v1::TrialOrder& order) {
  return TrialRun(slot, order).Run();
}

}  // namespace muster
