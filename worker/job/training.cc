#include "worker/job/training.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/wire/messages.h"
#include "engine/group/exchange.h"
#include "worker/job/records.h"
#include "worker/job/state_codec.h"

namespace muster {

Training::Training(const MemberContext& context, const v1::Seat& seat, const v1::JobPlan& plan,
                   const FitConfig& config, const Parts& parts)
    : context_(context),
      seat_(seat),
      plan_(plan),
      train_(parts.train),
      live_(parts.task.live()),
      outbox_(parts.outbox),
      meter_(parts.meter),
      trainer_(config, {parts.task.engine(), parts.train, *this, parts.validation,
                        &parts.task.validator(), live_}),
      exchange_(config.exchange),
      couples_rows_(parts.task.engine().couples_rows()) {}

absl::StatusOr<FitResult> Training::Fit(const Task::Peers& peers, const v1::Seat& seat) {
  MUSTER_RETURN_IF_ERROR(SyncState(peers, seat));
  if (!std::exchange(holds_state_, true)) {
    context_.orders.UpdateHeartbeat(
        [](v1::HeartbeatRequest& heartbeat) { heartbeat.set_holds_state(true); });
    checkpoint_step_ = progress().step;
    since_checkpoint_.Lap();
  }
  context_.orders.step = progress().step;
  group_ = &peers.group;
  stop_ = peers.stop;
  leads_ = peers.group.rank() == 0;
  generation_ = seat.generation();
  timer_.reset();
  if (leads_ && (peers.group.size() > 1 || !plan_.spec().resources().has_workers()))
    timer_.emplace();
  unreported_regroup_.emplace().set_generation(generation_);
  unreported_regroup_->set_step(progress().step);
  if (trainer_.done()) ReportRegroup();

  const JobMeter::InStage stage(meter_, v1::STAGE_FIT);
  meter_.BeginFit();
  std::unique_ptr<Collective> exchange;
  if (peers.group.size() > 1) {
    exchange = MakeExchange(
        peers.group, exchange_, [this] { return progress().step; },
        meter_.account().exchanged_bytes());
  }
  absl::StatusOr<FitResult> result = trainer_.Fit(exchange ? *exchange : peers.group, peers.stop);
  if (!result.ok()) meter_.account().Interrupt();
  return result;
}

absl::Status Training::SyncState(const Task::Peers& peers, const v1::Seat& seat) {
  std::vector<int64_t> positions(peers.group.size());
  positions[peers.group.rank()] = holds_state_ ? Position() : 0;
  MUSTER_RETURN_IF_ERROR(peers.group.Sum(std::span(positions)));
  const auto source = std::ranges::max_element(positions);
  if (*source == 0) return BeginAttempt(peers, seat);
  if (std::ranges::min(positions) == *source) return absl::OkStatus();
  return BroadcastState(peers.group, static_cast<int>(source - positions.begin()),
                        positions[peers.group.rank()] < *source);
}

absl::Status Training::BeginAttempt(const Task::Peers& peers, const v1::Seat& seat) {
  v1::BeginAttemptRequest request;
  *request.mutable_seat() = seat;
  MUSTER_ASSIGN_OR_RETURN(const v1::BeginAttemptResponse start,
                          context_.client->BeginAttempt(request, peers.stop));
  if (!start.has_checkpoint()) return absl::OkStatus();
  const absl::StatusOr<std::string> bytes =
      context_.client->GetBlob(start.checkpoint().digest(), peers.stop);
  // The next generation's attempt will find the checkpoint damaged too, and take the one before.
  if (!bytes.ok()) return absl::UnavailableError(bytes.status().message());
  const absl::StatusOr<v1::CheckpointHeader> header = ImportState(*bytes, trainer_);
  MUSTER_RETURN_IF_ERROR(At("the checkpoint", header.status()));
  if (header->job_id() != seat.job_id()) trainer_.ResetTimes();
  checkpoint_position_ = Position();
  return absl::OkStatus();
}

absl::Status Training::BroadcastState(Collective& group, int source, bool behind) {
  std::string bytes;
  if (group.rank() == source) {
    v1::CheckpointHeader header;
    for (v1::EpochRecord& record : outbox_.Unacknowledged()) {
      *header.add_records() = std::move(record);
    }
    MUSTER_ASSIGN_OR_RETURN(FitState state, trainer_.Export());
    bytes = EncodeState(std::move(state), std::move(header));
  }
  context_.AtTestPoint("handover");
  MUSTER_RETURN_IF_ERROR(group.Broadcast(bytes, source));
  if (!behind) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const v1::CheckpointHeader header, ImportState(bytes, trainer_));
  outbox_.Adopt({header.records().data(), static_cast<size_t>(header.records_size())});
  return absl::OkStatus();
}

absl::Status Training::Checkpoint() {
  if (std::exchange(checkpoint_position_, Position()) == Position()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(FitState exported, trainer_.Export());
  const auto state = std::make_shared<FitState>(std::move(exported));
  const SegmentList segments = live_ != nullptr ? live_->Segments() : SegmentList();
  // The outbox may outlive this object, so the upload captures only what this object borrows.
  outbox_.Post([&context = context_, &seat = seat_, &plan = plan_, state,
                segments](const std::stop_token& stop) -> absl::StatusOr<v1::Checkpoint> {
    v1::Checkpoint checkpoint;
    checkpoint.set_step(state->progress.step);
    checkpoint.set_epoch(state->progress.epochs);
    v1::CheckpointHeader header;
    header.set_job_id(seat.job_id());
    *header.mutable_plan() = plan;
    *header.mutable_segments() = segments;
    if (!segments.empty()) *checkpoint.mutable_open_pass() = ToMessage(state->progress.pass);
    const std::string bytes = EncodeState(std::move(*state), std::move(header));
    MUSTER_ASSIGN_OR_RETURN(*checkpoint.mutable_digest(), context.client->PutBlob(bytes, stop));
    context.AtTestPoint("checkpoint");
    return checkpoint;
  });
  return absl::OkStatus();
}

void Training::ReportRegroup() {
  std::optional<v1::Settled> settled = std::exchange(unreported_regroup_, std::nullopt);
  if (!settled || !leads_) return;
  if (since_step_ && !trainer_.done()) settled->set_paused_seconds(since_step_->Seconds());
  v1::ReportRequest news;
  *news.mutable_settled() = *settled;
  outbox_.Post(news);
}

void Training::ReportStepTime(StepTimer& timer) {
  timer.Observe({progress().fit_seconds, context_.orders.stalls.total()});
  if (!timer.has_enough() && (timer.empty() || !trainer_.done())) return;
  v1::ReportRequest news;
  news.mutable_timed()->set_generation(generation_);
  news.mutable_timed()->set_step_seconds(timer.Median().step);
  news.mutable_timed()->set_waited_seconds(timer.Median().waited);
  news.mutable_timed()->set_couples_rows(couples_rows_);
  outbox_.Post(news);
  timer_.reset();
}

int64_t Training::AskedCheckpointStep() const {
  const int64_t by_client = context_.orders.checkpoint_step.load(std::memory_order_relaxed);
  const int64_t by_feed = live_ != nullptr ? live_->checkpoint_step() : 0;
  return by_client > checkpoint_step_ && by_client <= progress().step ? by_client : by_feed;
}

absl::Status Training::CheckpointIfDue() {
  const int64_t step = progress().step;
  const v1::CheckpointSpec& every = plan_.spec().train().checkpoint();
  const int64_t asked = AskedCheckpointStep();
  const bool due = (asked > checkpoint_step_ && step >= asked) ||
                   (every.has_steps() && step / every.steps() > checkpoint_step_ / every.steps()) ||
                   (every.has_seconds() && since_checkpoint_.Seconds() >= every.seconds());
  // While one checkpoint is on its way the next waits, so that copies of the state cannot pile up.
  if (!due || outbox_.saving()) return absl::OkStatus();
  if (leads_ && !trainer_.whole()) {
    trainer_.CatchUp();
    return absl::OkStatus();
  }
  checkpoint_step_ = step;
  since_checkpoint_.Lap();
  if (!leads_ || trainer_.done()) return absl::OkStatus();
  TimeAccount::Spend(Activity::kCheckpoint);
  absl::Status copied = Checkpoint();
  TimeAccount::Spend(Activity::kOther);
  return copied;
}

void Training::OnStep(const StepRecord& record) {
  const double waited = train_.waited();
  if (waited > waited_)
    context_.totals.data_wait_seconds += waited - std::exchange(waited_, waited);
  context_.totals.steps.fetch_add(1, std::memory_order_relaxed);
  context_.totals.samples.fetch_add(record.own_samples, std::memory_order_relaxed);
  meter_.account().AddStep(record.own_samples, waited);
  meter_.LogStep(record);
}

void Training::OnValidating(bool validating) {
  if (validating) meter_.account().Publish();
  meter_.Enter(validating ? v1::STAGE_VALIDATE : v1::STAGE_FIT);
}

absl::Status Training::BetweenSteps() {
  if (unreported_regroup_) ReportRegroup();
  // The steps before a compressed exchange begins would tell nothing of how many workers pay.
  if (timer_ && progress().step >= exchange_.exact_steps) ReportStepTime(*timer_);
  since_step_.emplace();
  context_.orders.step.store(progress().step, std::memory_order_relaxed);
  context_.AtTestPoint("step");
  MUSTER_RETURN_IF_ERROR(CheckpointIfDue());
  MUSTER_RETURN_IF_ERROR(meter_.account().CompareWaits(*group_, trainer_.done()));
  if (!std::exchange(posted_epoch_, false)) return absl::OkStatus();
  TimeAccount::Spend(Activity::kReporting);
  return outbox_.AwaitRoom(stop_);
}

absl::Status Training::WhileStarved() {
  constexpr double kSecondsBetweenTries = 2;
  meter_.account().Publish();
  // The source may be waiting for room that only a checkpoint can make, so one that was not stored
  // is sent again.
  if (live_->checkpoint_step() > 0 && since_checkpoint_.Seconds() > kSecondsBetweenTries)
    checkpoint_step_ = checkpoint_position_ = 0;
  return AskedCheckpointStep() > 0 ? CheckpointIfDue() : absl::OkStatus();
}

void Training::OnEpoch(const EpochRecord& record) {
  v1::EpochRecord message = ToMessage(record);
  if (plan_.spec().train().on_nonfinite() == "skip") {
    message.mutable_stats()->set_skipped_steps(record.sums.skipped);
  }
  outbox_.Post(std::move(message));
  posted_epoch_ = true;
}

}  // namespace muster
