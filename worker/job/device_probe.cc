#include "worker/job/device_probe.h"

#include "core/base/device_names.h"
#include "core/wire/segments.h"
#include "engine/train/step_timer.h"
#include "worker/task/task.h"

namespace muster {
namespace {

// No CPU would match a device that needs this long for a step, and probing the CPU could take
// minutes.
constexpr double kHeavyStepSeconds = 0.02;

absl::StatusOr<double> TimeOn(const std::string& device, const MemberContext& context,
                              const v1::JobPlan& plan, const SplitReader& reader) {
  MUSTER_ASSIGN_OR_RETURN(const JobConfig config, ConfigureJob(plan, device, context.options));
  if (!config.fit) return absl::FailedPreconditionError("only training is timed");
  MUSTER_ASSIGN_OR_RETURN(const auto task,
                          Task::For({plan, config, reader, context.options.hooks.decorate}));
  const FitConfig probe = ProbeConfigOf(*config.fit);
  MUSTER_ASSIGN_OR_RETURN(const auto samples, task->LoadTraining(probe));
  return TimeSteps(probe, task->engine(), *samples, context.orders.end());
}

// A live source's job is timed on one segment, as if that were all its data. Returns nullopt if the
// job has no more to train on.
absl::StatusOr<std::optional<v1::JobPlan>> PlanToProbe(v1::JobPlan plan,
                                                       const SplitReader& reader) {
  for (v1::GetSegmentsRequest request; IsLive(plan.spec());) {
    MUSTER_ASSIGN_OR_RETURN(const v1::GetSegmentsResponse listed,
                            reader.ListSegments(request, reader.stop));
    for (const v1::Segment& segment : listed.segments()) {
      if (segment.released() || segment.split().ledger().count() == 0) continue;
      *plan.mutable_train() = segment.split();
      plan.mutable_spec()->mutable_data()->clear_read();
      return plan;
    }
    const StepPlan steps = StepsOf(plan, listed.segments());
    if (steps.known_steps() >= steps.steps()) return std::nullopt;
    request.set_revision(listed.revision());
    request.set_checkpoint_step(listed.checkpoint_step());
    request.set_wanted(listed.segments().empty() ? 1 : listed.segments().rbegin()->number() + 2);
    request.set_starved_step(steps.known_steps());
  }
  return plan;
}

}  // namespace

absl::StatusOr<v1::Tried> ProbeDevices(const MemberContext& context, const v1::JobPlan& plan,
                                       const SplitReader& reader) {
  MUSTER_ASSIGN_OR_RETURN(const std::optional<v1::JobPlan> probed, PlanToProbe(plan, reader));
  v1::Tried tried;
  absl::Status failure;
  for (const std::string& device : {context.options.device, std::string(kCpu)}) {
    const absl::StatusOr<double> seconds = probed ? TimeOn(device, context, *probed, reader) : 0.0;
    if (!seconds.ok()) {
      failure = At("the trial on " + device, seconds.status());
      context.log.Warning(failure.message());
      continue;
    }
    v1::Timing& timing = *tried.add_timings();
    timing.set_device(device);
    timing.set_workers(1);
    timing.set_step_seconds(*seconds);
    if (*seconds > kHeavyStepSeconds || !probed) break;
  }
  if (tried.timings().empty()) return failure;
  tried.set_failure(failure.message());
  return tried;
}

}  // namespace muster
