#include "worker/engine/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/features.h"
#include "core/lanes.h"
#include "core/sample_order.h"
#include "core/stopwatch.h"

namespace muster {
namespace {

absl::Status NotFinite(std::string_view what, int64_t step) {
  return absl::OutOfRangeError(
      absl::StrCat("the ", what, " is not finite at step ", step,
                   ". Lower train.optimizer.lr, set train.clip_norm, or scale the data."));
}

void AppendPass(std::vector<PassRun>& runs, const Ledger& ledger) {
  if (runs.empty() || runs.back().ledger != ledger) runs.push_back({ledger, 0});
  ++runs.back().passes;
}

}  // namespace

Trainer::Trainer(const FitConfig& config, Parts parts)
    : config_(config), parts_(std::move(parts)), schedule_(config.schedule, config.plan) {}

absl::StatusOr<FitResult> Trainer::Fit() {
  const Stopwatch whole;
  for (bool last = false; !last;) {
    MUSTER_ASSIGN_OR_RETURN(EpochRecord record, TrainEpoch(result_.epochs));
    if (parts_.validation != nullptr) {
      const Stopwatch validating;
      MUSTER_ASSIGN_OR_RETURN(
          record.validation,
          parts_.validator.Score(parts_.engine, *parts_.validation, parts_.group, parts_.stop));
      result_.validate_seconds += validating.Seconds();
      if (!std::isfinite(record.validation->loss)) return NotFinite("validation loss", steps_);
    }
    schedule_.EndEpoch(record.validation ? record.validation->loss : record.train_loss);
    MUSTER_ASSIGN_OR_RETURN(const bool stop_early, Judge(record));
    last = stop_early || record.epoch == config_.plan.epochs();
    if (last) record.final_pass = pass_ledger_;
    result_.epochs = record.epoch;
    MUSTER_RETURN_IF_ERROR(parts_.observer.OnEpoch(std::move(record)));
  }
  if (result_.best_epoch) {
    MUSTER_RETURN_IF_ERROR(parts_.engine.Import(Slot::kWeights, best_weights_));
  }
  result_.fit_seconds = whole.Seconds() - result_.validate_seconds;
  result_.wait_seconds = parts_.train.waited();
  // A bad update shows in the next step's loss, but the last has no next.
  MUSTER_ASSIGN_OR_RETURN(result_.weights, parts_.engine.Export(Slot::kWeights));
  for (const NamedTensor& tensor : result_.weights) {
    if (!std::ranges::all_of(tensor.values, FitsFloat)) return NotFinite("update", steps_);
  }
  return std::move(result_);
}

absl::StatusOr<EpochRecord> Trainer::TrainEpoch(int64_t epoch) {
  const Stopwatch stopwatch;
  const StepPlan& plan = config_.plan;
  const Range steps = plan.StepsOfEpoch(epoch);
  EpochRecord record{.epoch = epoch + 1};
  record.passes.reserve(1);  // Enough unless a ledger is wrong, so that no step allocates.
  double loss = 0;
  double weight = 0;
  for (int64_t step = steps.begin; step < steps.end; ++step) {
    record.lr = schedule_.Rate(epoch, step);
    MUSTER_ASSIGN_OR_RETURN(const Tally tally, Step(step, record.lr));
    ++record.batches;
    record.samples += tally.ledger.count;
    record.last_train_loss = tally.loss / tally.weight;
    loss += tally.loss;
    weight += tally.weight;
    schedule_.EndStep(record.last_train_loss);
    pass_ledger_ += tally.ledger;
    if (plan.PassOf(step + 1) != plan.PassOf(step)) {
      AppendPass(record.passes, std::exchange(pass_ledger_, {}));
    }
    steps_ = step + 1;
    parts_.observer.OnStep(steps_, batch_.rows());
  }
  record.train_loss = loss / weight;
  record.seconds = stopwatch.Seconds();
  return record;
}

absl::StatusOr<Trainer::Tally> Trainer::Step(int64_t step, double lr) {
  if (parts_.stop.stop_requested()) return absl::CancelledError("stopped");
  MUSTER_RETURN_IF_ERROR(GatherSlice(step));
  MUSTER_ASSIGN_OR_RETURN(const double loss,
                          parts_.engine.Accumulate(batch_, config_.plan.PassOf(step)));

  std::array<float, 2 + Ledger::kLimbs> sums = {
      static_cast<float>(loss), std::reduce(batch_.weights.begin(), batch_.weights.end())};
  const auto limbs = std::span(sums).last<Ledger::kLimbs>();
  Ledger ledger;
  ledger.Add(batch_.ids);
  ledger.ToLimbs(limbs);
  MUSTER_RETURN_IF_ERROR(parts_.engine.Reduce(parts_.group, sums));
  const Tally tally{.loss = sums[0], .weight = sums[1], .ledger = Ledger::FromLimbs(limbs)};

  if (!std::isfinite(tally.loss)) return NotFinite("loss", step + 1);
  if (tally.weight == 0) return tally;  // Every sample was masked.
  MUSTER_ASSIGN_OR_RETURN(const bool applied, parts_.engine.Apply({++updates_, lr, tally.weight}));
  if (!applied) return NotFinite("gradient", step + 1);
  return tally;
}

absl::Status Trainer::GatherSlice(int64_t step) {
  const StepPlan& plan = config_.plan;
  const Range batch = plan.BatchOf(step);
  const Collective& group = parts_.group;
  if (batch.begin == 0) parts_.train.BeginPass(plan.PassOf(step));
  if (config_.by_lanes) {
    indexes_.clear();
    for (int64_t position = batch.begin; position < batch.end; ++position) {
      const auto lane = static_cast<int>(position % Lanes::kLanes);
      if (Lanes::OwnerOf(lane, group.size()) == group.rank()) indexes_.push_back(position);
    }
    return parts_.train.Gather(indexes_, batch_);
  }
  const SampleOrder order(plan.samples(), config_.shuffle, config_.seed, plan.PassOf(step));
  const Range slice = batch.Part(group.rank(), group.size());
  indexes_.resize(slice.size());
  for (int64_t i = 0; i < slice.size(); ++i) indexes_[i] = order[slice.begin + i];
  return parts_.train.Gather(indexes_, batch_);
}

absl::StatusOr<bool> Trainer::Judge(const EpochRecord& record) {
  if (!config_.early_stopping || !record.validation) {
    result_.validation = record.validation;
    return false;
  }
  // The best weights are those of the lowest loss, even if it fell by less than min_delta.
  const double loss = record.validation->loss;
  if (!result_.validation || loss < result_.validation->loss) {
    MUSTER_ASSIGN_OR_RETURN(best_weights_, parts_.engine.Export(Slot::kWeights));
    result_.best_epoch = record.epoch;
    result_.validation = record.validation;
  }
  patience_.Observe(loss, config_.early_stopping->min_delta);
  return patience_.stale >= config_.early_stopping->patience;
}

}  // namespace muster
