#pragma once

#include <memory>

#include "engine/group/c10d_parts.h"

namespace muster {

// A group that sums gradients where they are, through the backend that `make` gives, and all else
// through `host`.
//
// A member that aborts a sum may let its peers end theirs with wrong values. So the tally follows
// through `host`, and its arrival proves that every member's sum was whole.
//
// Leaving the group aborts the backend. If that hangs, it ends the process.
absl::StatusOr<std::unique_ptr<Collective>> JoinOnDevice(std::unique_ptr<Collective> host,
                                                         const GlooOptions& options,
                                                         at::Device device, MakeBackend make);

}  // namespace muster
