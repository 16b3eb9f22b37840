#include "worker/job/device_probe.h"

#include "core/base/device_names.h"
#include "engine/train/step_timer.h"
#include "worker/job/task.h"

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

}  // namespace

absl::StatusOr<v1::Tried> ProbeDevices(const MemberContext& context, const v1::JobPlan& plan,
                                       const SplitReader& reader) {
  v1::Tried tried;
  absl::Status failure;
  for (const std::string& device : {context.options.device, std::string(kCpu)}) {
    const absl::StatusOr<double> seconds = TimeOn(device, context, plan, reader);
    if (!seconds.ok()) {
      failure = At("the trial on " + device, seconds.status());
      context.log.Warning(failure.message());
      continue;
    }
    v1::Timing& timing = *tried.add_timings();
    timing.set_device(device);
    timing.set_workers(1);
    timing.set_step_seconds(*seconds);
    if (*seconds > kHeavyStepSeconds) break;
  }
  if (tried.timings().empty()) return failure;
  tried.set_failure(failure.message());
  return tried;
}

}  // namespace muster
