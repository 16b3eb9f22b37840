#include "core/wire/segments.h"

#include <vector>

#include "core/wire/messages.h"

namespace muster {

int64_t ExpectedSamples(const v1::JobPlan& plan) {
  const v1::Reading& reading = plan.spec().data().train().reading();
  if (reading.own_batches()) return reading.length() * plan.spec().train().batch_size();
  if (plan.spec().data().read() != kReadEachPass) return reading.length();
  // The first reading stands for all if the source has a length, or if max_steps bounds the job.
  return reading.has_length() || plan.spec().train().has_max_steps() ? plan.train().ledger().count()
                                                                     : 0;
}

Batches FromMessage(const BatchRuns& runs) {
  Batches batches;
  for (const v1::BatchRun& run : runs) batches.Add(run.size(), run.count());
  return batches;
}

BatchRuns ToMessage(const Batches& batches) {
  BatchRuns runs;
  for (const Batches::Run& run : batches.runs()) {
    v1::BatchRun& message = *runs.Add();
    message.set_size(run.size);
    message.set_count(run.count);
  }
  return runs;
}

Segment SegmentOf(const v1::Segment& message, const v1::JobSpec& spec) {
  const int64_t first = message.before().count();
  return {.pass = message.pass(),
          .pass_step = message.pass_step(),
          .pass_samples = message.pass_samples(),
          .positions = {first, first + message.split().ledger().count()},
          .first_step = message.first_step(),
          .step_position = message.step_position(),
          .batches = FromMessage(message.batches()),
          .ends_pass = message.ends_pass(),
          .by_shards = message.split().streamed() && spec.data().shuffle()};
}

std::vector<Segment> SegmentsOf(const SegmentList& messages, const v1::JobSpec& spec) {
  std::vector<Segment> segments;
  segments.reserve(messages.size());
  for (const v1::Segment& message : messages) segments.push_back(SegmentOf(message, spec));
  return segments;
}

StepPlan StepsOf(const v1::JobPlan& plan, const SegmentList& segments) {
  StepPlan steps = StepsOf(plan);
  steps.SetSegments(SegmentsOf(segments, plan.spec()));
  return steps;
}

}  // namespace muster
