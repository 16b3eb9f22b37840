#pragma once

#include "worker/job/member_context.h"
#include "worker/link/split_reader.h"

namespace muster {

// Times a training job's steps on the CPU and on the worker's device, on state that it throws away.
// It leaves out one that fails, unless both do, and the CPU if the device's step is long.
absl::StatusOr<v1::Tried> ProbeDevices(const MemberContext& context, const v1::JobPlan& plan,
                                       const SplitReader& reader);

}  // namespace muster
