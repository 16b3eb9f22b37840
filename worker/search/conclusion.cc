#include "worker/search/conclusion.h"

#include <algorithm>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "core/wire/messages.h"
#include "core/wire/model_types.h"
#include "core/wire/search.h"
#include "engine/ensembles/ensemble_engine.h"
#include "engine/fused/kernels/kernels.h"
#include "engine/tables/importance.h"
#include "worker/job/job_blobs.h"
#include "worker/job/model_files.h"
#include "worker/job/records.h"
#include "worker/search/blend.h"
#include "worker/search/series_blend.h"
#include "worker/task/held_out_windows.h"

namespace muster {
namespace {

class Concluder {
 public:
  Concluder(const TrialSlot& slot, const v1::Conclusion& conclusion)
      : slot_(slot), conclusion_(conclusion) {}

  absl::StatusOr<v1::MemberResult> Run() && {
    Stopwatch clock;
    for (const v1::Trial& trial : conclusion_.candidates()) {
      MUSTER_ASSIGN_OR_RETURN(const std::string bytes,
                              slot_.reader.client.GetBlob(trial.outcome(), stop_));
      if (!outcomes_.emplace_back().ParseFromString(bytes))
        return absl::DataLossError("a trial's outcome is damaged");
    }
    v1::JobPlan best = TrialPlan(slot_.plan, outcomes_.front().spec(), 0);
    KeepSplit(*best.mutable_spec());
    v1::SearchResult& search = *finished_.mutable_search();
    search.set_trials(conclusion_.trials());
    search.set_best_trial(conclusion_.candidates(0).trial());
    *search.mutable_best_spec() = best.spec();
    MUSTER_ASSIGN_OR_RETURN(job_, SlotJob::Make(slot_, std::move(best)));
    if (MakesEnsemble(slot_.plan.spec().search())) {
      MUSTER_RETURN_IF_ERROR(slot_.plan.has_series() ? BlendForecasters() : BlendNetworks());
    } else {
      MUSTER_RETURN_IF_ERROR(TakeBest());
    }
    v1::StageSeconds& seconds = *finished_.mutable_seconds();
    seconds.set_validate(clock.Lap());

    MUSTER_RETURN_IF_ERROR(MeasureImportances());
    MUSTER_ASSIGN_OR_RETURN(const Tensors weights, job_->task->engine().Export(Slot::kWeights));
    const ModelFiles files{slot_.reader.seat.job_id(), job_->plan.spec(), *job_->task, weights};
    MUSTER_RETURN_IF_ERROR(files.Send(slot_.reader.client, stop_, result_));
    seconds.set_export_(clock.Lap());

    if (!slot_.plan.test().dataset().empty()) {
      MUSTER_ASSIGN_OR_RETURN(const Scores test, Score(slot_.plan.test(), v1::STAGE_TEST));
      *finished_.mutable_test() = ToMessage(test, job_->task->schema().target());
      *result_.mutable_test() = ToMessage(test.ledger);
      seconds.set_test(clock.Lap());
    }
    finished_.set_steps(conclusion_.steps());
    finished_.set_engine(NameOf(job_->config.engine.backend));
    finished_.set_device(slot_.device);
    if (job_->config.engine.backend == Backend::kFused)
      finished_.set_kernels(SupportedKernels().front().name);
    return std::move(result_);
  }

 private:
  // A trial may have a seed of its own, which as a job's would draw other splits.
  void KeepSplit(v1::JobSpec& trial) const {
    v1::DataSpec& data = *trial.mutable_data();
    const int64_t seed = slot_.plan.spec().train().seed();
    const bool draws = data.validation().has_fraction() || data.test().has_fraction();
    if (draws && !IsForecast(trial) && !data.has_split_seed() && trial.train().seed() != seed)
      data.set_split_seed(seed);
  }

  absl::StatusOr<Scores> Score(const v1::Split& split, v1::Stage stage) {
    Task& task = *job_->task;
    SoloCollective alone;
    MUSTER_ASSIGN_OR_RETURN(const auto held_out, task.LoadHeldOut(split));
    MUSTER_ASSIGN_OR_RETURN(
        Scores scores, task.validator().Score(task.engine(), held_out->samples(), alone, stop_));
    MUSTER_ASSIGN_OR_RETURN(scores, held_out->Complete(std::move(scores), {alone, stop_}));
    held_out->Describe(scores, stage, result_);
    return scores;
  }

  absl::Status TakeBest() {
    MUSTER_RETURN_IF_ERROR(ImportWeights(outcomes_.front().networks(0).safetensors(),
                                         job_->plan.spec().model(), job_->task->engine()));
    MUSTER_ASSIGN_OR_RETURN(const Scores scores,
                            Score(slot_.plan.validation(), v1::STAGE_VALIDATE));
    *finished_.mutable_validation() = ToMessage(scores, job_->task->schema().target());
    return absl::OkStatus();
  }

  absl::Status BlendNetworks() {
    MUSTER_ASSIGN_OR_RETURN(const Blend blend,
                            ChooseBlend(slot_.plan, *job_->task, outcomes_, stop_));
    *finished_.mutable_validation() = ToMessage(blend.validation, job_->task->schema().target());
    if (blend.temperature) finished_.mutable_search()->set_temperature(*blend.temperature);
    return TakeEnsemble({}, blend.shares, folds() * blend.temperature.value_or(1));
  }

  absl::Status BlendForecasters() {
    MUSTER_ASSIGN_OR_RETURN(const auto held_out, job_->task->LoadHeldOut(slot_.plan.validation()));
    const Windows& windows = dynamic_cast<HeldOutWindows&>(*held_out).windows();
    MUSTER_ASSIGN_OR_RETURN(const ForecastBlend blend,
                            ChooseSeriesBlend(slot_.plan, windows, outcomes_, stop_));
    *finished_.mutable_validation() = ToMessage(blend.validation, job_->task->schema().target());
    held_out->Describe(blend.validation, v1::STAGE_VALIDATE, result_);
    finished_.mutable_search()->set_interval_factor(blend.interval_factor);

    const v1::ModelSpec& given = slot_.plan.spec().model();
    v1::ModelSpec model;
    model.set_prediction_length(given.prediction_length());
    model.set_context_length(given.context_length());
    model.set_scale_length(given.scale_length());
    *model.mutable_quantiles() = given.quantiles();
    model.set_interval_factor(blend.interval_factor);
    return TakeEnsemble(std::move(model), blend.shares, 1, LocalMembers(slot_.plan));
  }

  // Replaces the best trial's job by that of an ensemble, which has the other keys of `model`. Its
  // members are by trial and then by fold, and then those of `local` that have a share. A member's
  // weight is its share over `divisor`.
  absl::Status TakeEnsemble(v1::ModelSpec model, std::span<const double> shares, double divisor,
                            std::span<const v1::ModelSpec> local = {}) {
    model.set_type(kEnsembleType);
    std::vector<const std::string*> weights;
    for (size_t c = 0; c < shares.size(); ++c) {
      if (shares[c] == 0) continue;
      const bool trained = c < outcomes_.size();
      v1::EnsembleMember member;
      *member.mutable_model() = trained ? outcomes_[c].spec().model() : local[c - outcomes_.size()];
      member.set_weight(shares[c] / divisor);
      if (trained) member.set_trial(conclusion_.candidates(static_cast<int>(c)).trial());
      for (int fold = 0; fold < folds(); ++fold) {
        *model.add_members() = member;
        if (trained) weights.push_back(&outcomes_[c].networks(fold).safetensors());
      }
      v1::TrialShare& share = *finished_.mutable_search()->add_members();
      share.set_trial(member.trial());
      share.set_share(shares[c]);
      share.set_type(member.model().type());
    }
    v1::JobPlan plan = job_->plan;
    *plan.mutable_spec()->mutable_model() = std::move(model);
    MUSTER_ASSIGN_OR_RETURN(job_, SlotJob::Make(slot_, std::move(plan)));
    auto& engine = dynamic_cast<EnsembleEngine&>(job_->task->engine());
    for (size_t member = 0; member < weights.size(); ++member)
      MUSTER_RETURN_IF_ERROR(ImportWeights(*weights[member], {}, engine.member(member)));
    return absl::OkStatus();
  }

  int folds() const { return outcomes_.front().networks_size(); }

  // Has an ensemble use only its networks of one fold, or with -1, all of them again.
  void UseFold(int fold) const {
    auto* engine = dynamic_cast<EnsembleEngine*>(&job_->task->engine());
    if (engine == nullptr) return;
    std::vector<double> weights;
    for (const v1::EnsembleMember& member : job_->plan.spec().model().members()) {
      const double factor = std::ssize(weights) % folds() == fold ? folds() : 0;
      weights.push_back(member.weight() * (fold < 0 ? 1 : factor));
    }
    engine->SetWeights(std::move(weights));
  }

  // Each fold's rows go through just the networks that did not train on them.
  absl::Status MeasureImportances() {
    const auto* network = dynamic_cast<const TableNetwork*>(&job_->task->model());
    if (network == nullptr || slot_.plan.validation().streamed()) return absl::OkStatus();
    const auto each = static_cast<double>(
        std::min(job_->plan.spec().train().batch_size(), job_->plan.train().ledger().count()));
    // It is sized by one trial, since one core does it, however many trained.
    constexpr double kTrialsOfWork = 3;
    const double trained =
        kTrialsOfWork * each * static_cast<double>(conclusion_.candidates(0).steps());
    // Short trials would allow too few rows, so it may also take a hundredth of the budget.
    constexpr double kSpareWorkOfASecond = 2.5e8;
    const double seconds = std::min(60.0, SecondsOf(slot_.plan.spec().search()).value_or(20));
    const int64_t rows = RowsForImportances(
        network->schema(), network->work_per_row() / folds(),
        trained / std::max(1, finished_.search().members_size()), kSpareWorkOfASecond * seconds);
    Importances importances;
    for (int fold = 0; rows > 0 && fold < folds(); ++fold) {
      MUSTER_ASSIGN_OR_RETURN(const auto held_out,
                              job_->task->LoadHeldOut(HeldOutOf(slot_.plan, fold)));
      UseFold(fold);
      MUSTER_RETURN_IF_ERROR(AddImportances(*network, job_->task->engine(), held_out->samples(),
                                            rows / folds(), 1.0 / folds(), importances));
    }
    UseFold(-1);
    SetImportances(importances, finished_);
    return absl::OkStatus();
  }

  const TrialSlot& slot_;
  const v1::Conclusion& conclusion_;
  const std::stop_token& stop_ = slot_.reader.stop;
  std::vector<v1::TrialOutcome> outcomes_;  // One for each candidate.
  std::unique_ptr<SlotJob> job_;
  v1::MemberResult result_;
  v1::Finished& finished_ = *result_.mutable_finished();
};

}  // namespace

absl::StatusOr<v1::MemberResult> Conclude(const TrialSlot& slot, const v1::Conclusion& conclusion) {
  return Concluder(slot, conclusion).Run();
}

}  // namespace muster
