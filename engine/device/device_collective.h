#pragma once

#include <memory>

#include "engine/group/c10d_parts.h"

namespace muster {

// Returns a Collective that all-reduces gradients on their device, through the c10d backend that
// `make` gives (NCCL on GPUs), and does everything else through `host`.
//
// A member that aborts a sum may let its peers end theirs with wrong values. So the tally follows
// through `host`, and its arrival proves that every member's sum was whole.
//
// Destroying the Collective aborts the backend. If the abort hangs, the process exits.
absl::StatusOr<std::unique_ptr<Collective>> JoinOnDevice(std::unique_ptr<Collective> host,
                                                         const GlooOptions& options,
                                                         at::Device device, MakeBackend make);

}  // namespace muster
