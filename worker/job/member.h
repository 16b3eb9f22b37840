#pragma once

#include <string>

#include "worker/job/member_context.h"

namespace muster {

// Runs one member of a job on the calling thread, for as long as it has its seat. It loads the job,
// and then does its work with each generation that it is ordered into, and reports the result or
// the error. Returns when the seat ends; fails only if the coordinator could not be told.
absl::Status RunMember(const MemberContext& context, const v1::Assignment& first);

// The job's error for a check that failed on its GPU, which says neither which operator failed nor
// why, except on standard error.
std::string ExplainAssertion(const absl::Status& failure);

}  // namespace muster
