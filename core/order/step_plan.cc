#include "core/order/step_plan.h"

#include <iterator>
#include <utility>

namespace muster {

StepPlan::StepPlan(const Options& options)
    : options_(options),
      steps_per_pass_((options.samples + options.batch_size - 1) / options.batch_size) {
  // A live source that says how long it is gets the length that it would have if read once.
  options_.live = options.live && options.samples == 0;
  FindLength();
  planned_steps_ = steps_;
  planned_epochs_ = epochs_;
  options_.live = options.live;
  FindLength();
}

void StepPlan::SetSegments(std::vector<Segment> segments) {
  segments_ = std::move(segments);
  FindLength();
}

void StepPlan::FindLength() {
  steps_ = std::min(StartOfEpoch(options_.epochs), options_.max_steps.value_or(kUnknown));
  if (!options_.repeat) steps_ = std::min(steps_, StartOfPass(1));
  const bool seen = options_.steps_per_epoch || steps_ <= known_steps();
  epochs_ = seen ? std::min(options_.epochs, EpochOf(steps_ - 1) + 1) : options_.epochs;
}

const Segment* StepPlan::LastBy(int64_t step) const {
  const auto after = std::ranges::upper_bound(segments_, step, {}, &Segment::first_step);
  return after == segments_.begin() ? nullptr : &*std::prev(after);
}

const Segment* StepPlan::SegmentOf(int64_t step) const {
  const Segment* segment = LastBy(step);
  return segment != nullptr && step < segment->end_step() ? segment : nullptr;
}

int64_t StepPlan::known_steps() const {
  if (!live()) return kUnknown;
  return segments_.empty() ? 0 : segments_.back().end_step();
}

int64_t StepPlan::StartOfPass(int64_t pass) const {
  if (!live() || pass == 0) return pass * steps_per_pass_;
  const auto first = std::ranges::lower_bound(segments_, pass, {}, &Segment::pass);
  if (first != segments_.end()) return first->first_step - first->pass_step;
  const bool next =
      !segments_.empty() && segments_.back().ends_pass && segments_.back().pass + 1 == pass;
  return next ? segments_.back().end_step() : kUnknown;
}

StepPlan::Start StepPlan::StartOf(int64_t step) const {
  if (!live()) {
    const int64_t pass = step / steps_per_pass_;
    const int64_t position = step % steps_per_pass_ * batch_size();
    return {pass, position, pass * samples() + position};
  }
  const Segment* segment = LastBy(step);
  if (segment == nullptr) return {};
  const int64_t position =
      segment->step_position + segment->batches.SamplesBefore(step - segment->first_step);
  const int64_t samples = segment->pass_samples + position;
  if (segment->ends_pass && step >= segment->end_step()) return {segment->pass + 1, 0, samples};
  return {segment->pass, position, samples};
}

Range StepPlan::BatchOf(int64_t step) const {
  const int64_t begin = PositionOf(step);
  if (!live()) return {begin, std::min(samples(), begin + batch_size())};
  return {begin, begin + SamplesBefore(step + 1) - SamplesBefore(step)};
}

}  // namespace muster
