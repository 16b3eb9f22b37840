#pragma once

#include "worker/job/member_context.h"

namespace muster {

// Fills one seat: loads the job, and then does its work with each generation that it is ordered
// into, and reports the result or the error. Returns when the seat ends; fails only if the
// coordinator could not be told.
absl::Status RunMember(const MemberContext& context, const v1::Assignment& first);

}  // namespace muster
