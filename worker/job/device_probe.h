#pragma once

#include "worker/job/member_context.h"
#include "worker/link/split_reader.h"

namespace muster {

// The device probe: times a training job's steps on the worker's device and on the CPU, on state
// that it throws away. It leaves out a device on which the steps fail, with its error, and fails
// only if none is left. It skips the CPU if a step on the worker's device is long.
absl::StatusOr<v1::Tried> ProbeDevices(const MemberContext& context, const v1::JobPlan& plan,
                                       const SplitReader& reader);

}  // namespace muster
