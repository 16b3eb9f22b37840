#pragma once

#include <memory>

#include "engine/api/collective.h"
#include "worker/job/member_context.h"

namespace muster {

// The rendezvous: connects to the other members of the order's generation, whom it finds through
// the coordinator, and returns their process group. `device` is null for the CPU.
absl::StatusOr<std::unique_ptr<Collective>> JoinGeneration(const MemberContext& context,
                                                           const Orders::Order& order,
                                                           Device* device);

}  // namespace muster
