#include "worker/link/live_samples.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "core/base/status.h"
#include "core/base/stopwatch.h"
#include "engine/samples/streamed_samples.h"

namespace muster {

LiveSamples::LiveSamples(const v1::JobSpec& spec, const InputShape& shape, Source source,
                         std::stop_token seat_end)
    : spec_(spec),
      shape_(shape),
      source_(std::move(source)),
      seat_end_(std::move(seat_end)),
      loader_([this](const std::stop_token& stop) { Run(stop); }) {}

void LiveSamples::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_work = [this] {
    return step_ && (NextToLoad() != nullptr || listed_.empty() ||
                     listed_.rbegin()->number() + 1 < Wanted());
  };
  while (failure_.ok() && changed_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    if (const v1::Segment* next = NextToLoad()) {
      const v1::Segment segment = *next;
      lock.unlock();
      DataOr data = Load(segment.split());
      lock.lock();
      loaded_.emplace(segment.number(), std::move(data));
    } else {
      v1::GetSegmentsRequest request;
      request.set_revision(revision_);
      request.set_checkpoint_step(checkpoint_step_);
      request.set_wanted(Wanted());
      if (starved_step_) request.set_starved_step(*starved_step_);
      lock.unlock();
      absl::StatusOr<v1::GetSegmentsResponse> listed = source_.list(request, stop);
      lock.lock();
      failure_ = listed.status();
      if (listed.ok()) Take(*std::move(listed));
    }
    changed_.notify_all();
  }
}

LiveSamples::DataOr LiveSamples::Load(const v1::Split& split) {
  std::shared_ptr<const Data> last = last_loaded_.lock();
  if (last != nullptr && !split.streamed() &&
      last->split.SerializeAsString() == split.SerializeAsString())
    return last;
  auto data = std::make_shared<Data>(split);
  try {
    MUSTER_ASSIGN_OR_RETURN(data->runs, source_.open(split));
    if (!split.streamed()) {
      MUSTER_ASSIGN_OR_RETURN(data->rows, std::exchange(data->runs, {}).ReadAll());
    }
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("a segment of the source does not fit in memory");
  }
  last_loaded_ = data;
  return data;
}

void LiveSamples::Take(v1::GetSegmentsResponse listed) {
  if (listed.revision() < revision_) return;  // Another call has overtaken this one.
  listed_ = std::move(*listed.mutable_segments());
  revision_ = listed.revision();
  checkpoint_step_ = listed.checkpoint_step();
}

// The next reading is made while this one trains. Parts are smaller, so two are kept ahead.
int64_t LiveSamples::Wanted() const {
  int64_t wanted = awaited_ + 1;
  for (const v1::Segment& segment : listed_) {
    if (segment.first_step() > step_) break;
    wanted = std::max(wanted, segment.number() + (segment.ends_pass() ? 2 : 3));
  }
  return wanted;
}

const v1::Segment* LiveSamples::NextToLoad() const {
  const int64_t wanted = Wanted();
  for (const v1::Segment& segment : listed_) {
    if (segment.number() >= wanted) break;
    const bool has_data = !segment.released() && segment.split().ledger().count() > 0;
    if (has_data && !loaded_.contains(segment.number()) &&
        SegmentOf(segment, spec_).spent_step() > step_)
      return &segment;
  }
  return nullptr;
}

void LiveSamples::Tell(StepPlan& plan) {
  if (std::exchange(told_revision_, revision_) == revision_) return;
  plan.SetSegments(SegmentsOf(listed_, spec_));
}

void LiveSamples::Reach(int64_t step, StepPlan& plan) {
  if (told_revision_ == revision_ && step >= quiet_steps_.begin && step < quiet_steps_.end) return;
  const std::scoped_lock lock(mutex_);
  Tell(plan);
  step_ = step;
  const Segment* segment = plan.SegmentOf(step);
  quiet_steps_ = {step, segment != nullptr ? segment->end_step() : step};
  starved_step_ = segment != nullptr ? std::nullopt : std::optional(step);
  std::erase_if(loaded_, [&](const auto& entry) {
    const auto found = std::ranges::find(listed_, entry.first, &v1::Segment::number);
    return found == listed_.end() || SegmentOf(*found, spec_).spent_step() <= step;
  });
  changed_.notify_all();
}

absl::Status LiveSamples::Wait() {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(20),
                    [this] { return revision_ != told_revision_; });
  return failure_;
}

absl::Status LiveSamples::Refresh(StepPlan& plan) {
  MUSTER_ASSIGN_OR_RETURN(v1::GetSegmentsResponse listed, source_.list({}, seat_end_));
  const std::scoped_lock lock(mutex_);
  Take(std::move(listed));
  Tell(plan);
  return absl::OkStatus();
}

SegmentList LiveSamples::Segments() {
  const std::scoped_lock lock(mutex_);
  return listed_;
}

void LiveSamples::Seek(const ReadPosition& position) {
  StopUsing();
  place_ = position;
}

void LiveSamples::StopUsing() {
  waited_ = waited();
  streamed_.reset();
  data_.reset();
}

absl::Status LiveSamples::Use(int64_t position) {
  StopUsing();
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(listed_, [&](const v1::Segment& segment) {
    return segment.pass() == place_.pass &&
           position < segment.before().count() + segment.split().ledger().count();
  });
  if (found == listed_.end() || found->released() || position < found->before().count()) {
    return absl::DataLossError(
        "the job's source has given rows that the coordinator no longer holds");
  }
  used_ = SegmentOf(*found, spec_);
  const int64_t number = found->number();
  awaited_ = std::max(awaited_, number);
  changed_.notify_all();
  const Stopwatch waiting;
  changed_.wait(lock, [&] { return loaded_.contains(number) || !failure_.ok(); });
  waited_ += waiting.Seconds();
  if (!loaded_.contains(number)) return failure_;
  MUSTER_ASSIGN_OR_RETURN(data_, DataOr(loaded_.at(number)));
  lock.unlock();
  if (!data_->split.streamed()) return absl::OkStatus();
  streamed_ = used_.by_shards ? StreamByShards(data_->runs, spec_.train().seed(), used_.pass + 1)
                              : StreamInOrder(data_->runs);
  streamed_->Seek(
      {{0, used_.positions.size()}, position - used_.positions.begin, used_.pass, place_.shards});
  return absl::OkStatus();
}

absl::Status LiveSamples::Gather(std::span<const int64_t> indexes, Batch& batch) {
  const RowCopier copier(shape_, std::ssize(indexes), batch);
  for (int64_t place = 0; place < std::ssize(indexes);) {
    if (data_ == nullptr || used_.pass != place_.pass || indexes[place] >= used_.positions.end) {
      MUSTER_RETURN_IF_ERROR(Use(indexes[place]));
    }
    const Range own = used_.positions;
    if (streamed_ != nullptr) {  // No batch spans a segment that is streamed.
      offsets_.clear();
      for (const int64_t position : indexes) offsets_.push_back(position - own.begin);
      return streamed_->Gather(offsets_, batch);
    }
    const SampleOrder order = used_.Order(spec_.data().shuffle(), spec_.train().seed());
    offsets_.clear();
    for (size_t i = place; i < indexes.size() && indexes[i] < own.end; ++i)
      offsets_.push_back(order[indexes[i] - own.begin]);
    for (const int64_t row : offsets_) copier.Copy(data_->rows, row, place++);
  }
  return absl::OkStatus();
}

}  // namespace muster
