#include "engine/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/data/schema.h"
#include "engine/api/time_account.h"
#include "engine/train/host_steps.h"

namespace muster {
namespace {

absl::Status NotFinite(std::string_view what, int64_t step, std::string_view more = "") {
  return absl::OutOfRangeError(
      absl::StrCat("the ", what, " is not finite at step ", step, ". ", more,
                   "Lower train.optimizer.lr, set train.clip_norm, or scale the data."));
}

void AppendPass(std::vector<PassRun>& runs, const Ledger& ledger) {
  if (runs.empty() || runs.back().ledger != ledger) runs.push_back({ledger, 0});
  ++runs.back().passes;
}

std::unique_ptr<StepQueue> StepsFor(const FitConfig& config, Engine& engine, Samples& samples) {
  const StepPlan& plan = config.plan;
  if (config.reproducible) {
    return MakeHostSteps(engine, samples, MakeExactSum(engine, plan.batch_size()));
  }
  std::unique_ptr<StepQueue> own =
      engine.MakeSteps(samples, plan.live() ? 0 : plan.SamplesBefore(plan.steps()));
  return own != nullptr ? std::move(own) : MakeHostSteps(engine, samples, MakeFloatSum(engine));
}

}  // namespace

Trainer::Trainer(const FitConfig& config, Parts parts)
    : config_(config),
      parts_(parts),
      schedule_(config.schedule, config.plan),
      sampler_(config_.plan, {config.seed, config.shuffle, config.by_shards, config.reproducible},
               parts.train),
      steps_(StepsFor(config, parts.engine, parts.train)) {}

absl::StatusOr<FitResult> Trainer::Fit(Collective& group, const std::stop_token& stop) {
  const StepPlan& plan = config_.plan;
  // A member that has just joined has no kept scores, and all members must make the same calls.
  kept_scores_.reset();
  pushed_ = progress_.step;
  if (done()) return Conclude(group, stop);

  if (parts_.feed != nullptr) parts_.feed->Reach(progress_.step, config_.plan);
  sampler_.Seek(progress_.step, group);
  if (!clock_) clock_.emplace();
  MUSTER_RETURN_IF_ERROR(steps_->Begin(group, progress_.updates));

  while (!done()) {
    const bool stopping = stop.stop_requested();
    if (stopping && whole()) return absl::CancelledError("stopped");
    catching_up_ = !whole() && (catching_up_ || stopping);
    // The last group may have made the epoch's steps, but not got to validate.
    if (progress_.step < plan.StepsOfEpoch(progress_.epochs).end) {
      if (parts_.feed != nullptr) MUSTER_RETURN_IF_ERROR(AwaitSource(stop));
      MUSTER_RETURN_IF_ERROR(Step());
    }
    if (progress_.step == plan.StepsOfEpoch(progress_.epochs).end)
      MUSTER_RETURN_IF_ERROR(EndEpoch(group, stop));
    MUSTER_RETURN_IF_ERROR(parts_.observer.BetweenSteps());
  }
  return Conclude(group, stop);
}

absl::StatusOr<FitResult> Trainer::EndNow(Collective& group, const std::stop_token& stop) {
  if (progress_.best_epoch == 0) kept_scores_.reset();  // They are of an epoch that is past.
  return Conclude(group, stop);
}

bool Trainer::done() const {
  return progress_.epochs == config_.plan.epochs() ||
         (config_.early_stopping && progress_.stopping.stale >= config_.early_stopping->patience &&
          progress_.step == config_.plan.StepsOfEpoch(progress_.epochs).begin);
}

absl::Status Trainer::AwaitSource(const std::stop_token& stop) {
  while (true) {
    parts_.feed->Reach(progress_.step, config_.plan);
    if (progress_.step < config_.plan.known_steps()) return absl::OkStatus();
    if (stop.stop_requested()) return absl::CancelledError("stopped");
    MUSTER_RETURN_IF_ERROR(parts_.observer.WhileStarved());
    TimeAccount::Spend(Activity::kSource);
    MUSTER_RETURN_IF_ERROR(parts_.feed->Wait());
    TimeAccount::Spend(Activity::kOther);
  }
}

absl::Status Trainer::Step() {
  const int ahead = catching_up_ || schedule_.watches_steps() ? 1 : steps_->depth();
  const int64_t end =
      std::min({progress_.step + ahead, config_.plan.StepsOfEpoch(progress_.epochs).end,
                config_.plan.known_steps()});
  for (; pushed_ < end; ++pushed_) {
    absl::Status pushed = PushStep();
    if (pushed.ok()) continue;
    while (!whole()) MUSTER_RETURN_IF_ERROR(PopStep());
    return pushed;
  }
  return PopStep();
}

absl::Status Trainer::PushStep() {
  TimeAccount::Spend(Activity::kBatching);
  MUSTER_ASSIGN_OR_RETURN(const BatchSampler::Slice* slice, sampler_.Next());
  return steps_->Push(
      {slice->positions, slice->indexes, slice->pass, RatesOf(pushed_), progress_.exponent});
}

absl::Status Trainer::PopStep() {
  const StepPlan& plan = config_.plan;
  const int64_t step = progress_.step;
  MUSTER_ASSIGN_OR_RETURN(const StepOutcome outcome, steps_->Pop());
  const Tally& tally = outcome.tally;
  const bool finite = outcome.finite;
  progress_.updates += finite && tally.weight > 0 ? 1 : 0;
  if (!finite && !config_.skip_nonfinite) {
    return NotFinite(std::isfinite(tally.loss) ? "gradient" : "loss", step + 1,
                     "train.on_nonfinite: skip would skip it. ");
  }

  // An epoch's sums outlast its record, in case a longer job finds that the epoch was cut short.
  EpochSums& sums = progress_.epoch;
  if (step == plan.StepsOfEpoch(progress_.epochs).begin) {
    sums = {.last_loss = NAN, .passes = std::move(sums.passes)};
    sums.passes.clear();
    sums.passes.reserve(1);  // Enough unless a ledger is wrong, so that no later step allocates.
  }
  ++sums.batches;
  sums.samples += tally.ledger.count;
  sums.lr = RatesOf(step).front().lr;
  if (finite) {
    sums.loss += tally.loss;
    sums.weight += tally.weight;
    sums.last_loss = tally.loss / tally.weight;
    schedule_.EndStep(sums.last_loss, progress_.plateau);
  } else {
    ++sums.skipped;
    ++progress_.skipped;
  }
  progress_.pass += tally.ledger;
  if (plan.PassOf(step + 1) != plan.PassOf(step)) {
    AppendPass(sums.passes, std::exchange(progress_.pass, {}));
  }
  progress_.exponent = tally.next_exponent;
  progress_.step = step + 1;
  TimeAccount::Spend(Activity::kOther);
  parts_.observer.OnStep({.step = progress_.step,
                          .epoch = progress_.epochs + 1,
                          .samples = tally.ledger.count,
                          .own_samples = outcome.rows,
                          .loss = finite ? sums.last_loss : NAN,
                          .lr = sums.lr,
                          .seconds = RecordElapsedTime()});
  return absl::OkStatus();
}

absl::Status Trainer::EndEpoch(Collective& group, const std::stop_token& stop) {
  EpochRecord record{
      .epoch = progress_.epochs + 1, .sums = progress_.epoch, .workers = group.size()};
  // A model that gives nothing finite has diverged for good.
  const Segment* segment = config_.plan.SegmentOf(progress_.step - 1);
  const int64_t enough =
      segment != nullptr ? segment->batches.count() : config_.plan.steps_per_pass();
  if (record.sums.skipped == record.sums.batches && record.sums.batches >= enough) {
    return NotFinite("loss or gradient", progress_.step,
                     "Nor was it at any other step of the epoch. ");
  }
  if (parts_.validation != nullptr) {
    MUSTER_ASSIGN_OR_RETURN(record.validation, ValidateCandidate(group, stop));
    if (!std::isfinite(record.validation->loss))
      return NotFinite("validation loss", progress_.step);
  }

  const double loss = record.validation ? record.validation->loss : record.train_loss();
  // An epoch that was cut short does not count for the schedule or for early stopping, since a
  // longer job would end it again.
  const bool whole = config_.plan.IsWhole(progress_.epochs);
  double badness = loss;
  if (record.validation) {
    MUSTER_ASSIGN_OR_RETURN(badness, Badness(*record.validation));
  }
  // The best weights are those of the best score, even if it gained less than min_delta.
  const bool best =
      config_.keeps_best() && (progress_.best_epoch == 0 || badness < progress_.best_loss);
  if (best || !config_.keeps_best()) kept_scores_ = record.validation;
  if (best && whole) {
    MUSTER_ASSIGN_OR_RETURN(best_weights_, ExportCandidate());
    progress_.best_epoch = record.epoch;
    progress_.best_loss = badness;
  }
  progress_.ends_best = best && !whole;
  if (whole) {
    schedule_.EndEpoch(loss, progress_.plateau);
    if (config_.early_stopping)
      progress_.stopping.Observe(badness, config_.early_stopping->min_delta);
  }
  progress_.epochs = record.epoch;
  if (done()) record.final_pass = progress_.pass;
  if (config_.plan.live()) record.open_pass = progress_.pass;
  parts_.observer.OnEpoch(record);
  return absl::OkStatus();
}

absl::StatusOr<double> Trainer::Badness(const Scores& scores) const {
  if (!config_.keep_best) return scores.loss;
  const auto& [name, higher_is_better] = *config_.keep_best;
  const std::optional<double> score = scores.Named(name);
  if (!score) return Invalid("train.keep_best: this job's validation has no ", name);
  if (!std::isnan(*score)) return higher_is_better ? -*score : *score;
  return Invalid("train.keep_best: ", name, " is undefined on the validation data in epoch ",
                 progress_.epochs + 1, ", so it cannot tell the best weights");
}

absl::StatusOr<Tensors> Trainer::ExportCandidate() const {
  return config_.averages && progress_.updates > 0 ? parts_.engine.Export(Slot::kAverage)
                                                   : parts_.engine.ExportUnfrozen();
}

absl::StatusOr<Scores> Trainer::ValidateCandidate(Collective& group, const std::stop_token& stop) {
  if (!config_.averages) return Validate(group, stop);
  MUSTER_ASSIGN_OR_RETURN(const Tensors last, parts_.engine.ExportUnfrozen());
  MUSTER_ASSIGN_OR_RETURN(const Tensors average, ExportCandidate());
  MUSTER_RETURN_IF_ERROR(parts_.engine.ImportUnfrozen(average));
  absl::StatusOr<Scores> scores = Validate(group, stop);
  MUSTER_RETURN_IF_ERROR(parts_.engine.ImportUnfrozen(last));
  return scores;
}

absl::StatusOr<Scores> Trainer::Validate(Collective& group, const std::stop_token& stop) {
  // The rounding of a sum depends on the number of members. So in a reproducible job whose loss
  // steers training, each member scores the whole split.
  const bool steers = config_.keeps_best() || schedule_.watches_epochs();
  SoloCollective alone;
  TimeAccount::Spend(Activity::kValidation);
  if (clock_) progress_.fit_seconds += clock_->Lap();
  parts_.observer.OnValidating(true);
  absl::StatusOr<Scores> scores = parts_.validator->Score(
      parts_.engine, *parts_.validation, config_.reproducible && steers ? alone : group, stop);
  parts_.observer.OnValidating(false);
  TimeAccount::Spend(Activity::kOther);
  if (clock_) progress_.validate_seconds += clock_->Lap();
  return scores;
}

absl::StatusOr<FitResult> Trainer::Conclude(Collective& group, const std::stop_token& stop) {
  const bool earlier = progress_.best_epoch > 0 && !progress_.ends_best;
  if ((earlier || config_.averages) && last_weights_.empty()) {
    MUSTER_ASSIGN_OR_RETURN(const Tensors kept, earlier ? best_weights_ : ExportCandidate());
    MUSTER_ASSIGN_OR_RETURN(last_weights_, parts_.engine.ExportUnfrozen());
    MUSTER_RETURN_IF_ERROR(parts_.engine.ImportUnfrozen(kept));
  }
  FitResult result{.validation = kept_scores_};
  // A bad update shows in the next step's loss, but no step follows the last, so check the weights.
  MUSTER_ASSIGN_OR_RETURN(result.weights, parts_.engine.Export(Slot::kWeights));
  for (const NamedTensor& tensor : result.weights) {
    if (!std::ranges::all_of(tensor.values, FitsFloat)) return NotFinite("update", progress_.step);
  }
  if (parts_.validation != nullptr && !result.validation) {
    clock_.emplace();
    MUSTER_ASSIGN_OR_RETURN(result.validation, Validate(group, stop));
  }
  return result;
}

double Trainer::RecordElapsedTime() {
  const double seconds = clock_ ? clock_->Lap() : 0;
  progress_.epoch.seconds += seconds;
  progress_.fit_seconds += seconds;
  return seconds;
}

absl::StatusOr<FitState> Trainer::Export() const {
  FitState state{.progress = progress_, .weights = last_weights_, .best_weights = best_weights_};
  if (state.weights.empty()) {
    MUSTER_ASSIGN_OR_RETURN(state.weights, parts_.engine.ExportUnfrozen());
  }
  if (config_.averages) {
    MUSTER_ASSIGN_OR_RETURN(state.average, ExportCandidate());
  }
  MUSTER_ASSIGN_OR_RETURN(state.first_moment, parts_.engine.Export(Slot::kFirstMoment));
  MUSTER_ASSIGN_OR_RETURN(state.second_moment, parts_.engine.Export(Slot::kSecondMoment));
  return state;
}

absl::Status Trainer::Import(FitState state) {
  MUSTER_RETURN_IF_ERROR(parts_.engine.ImportUnfrozen(state.weights));
  if (config_.averages) MUSTER_RETURN_IF_ERROR(parts_.engine.Import(Slot::kAverage, state.average));
  MUSTER_RETURN_IF_ERROR(parts_.engine.Import(Slot::kFirstMoment, state.first_moment));
  MUSTER_RETURN_IF_ERROR(parts_.engine.Import(Slot::kSecondMoment, state.second_moment));
  if (parts_.feed != nullptr) MUSTER_RETURN_IF_ERROR(parts_.feed->Refresh(config_.plan));
  progress_ = std::move(state.progress);
  pushed_ = progress_.step;
  progress_.epochs = std::min(progress_.epochs, config_.plan.EpochsEndedBy(progress_.step));
  progress_.ends_best = progress_.ends_best && progress_.epochs == config_.plan.epochs();
  best_weights_ = std::move(state.best_weights);
  if (!config_.early_stopping) progress_.stopping = {};
  if (!config_.keeps_best()) {
    progress_.best_epoch = 0;
    progress_.ends_best = false;
    best_weights_.clear();
  }
  last_weights_.clear();
  clock_.reset();
  return absl::OkStatus();
}

}  // namespace muster
