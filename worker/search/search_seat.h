#pragma once

#include <absl/status/status.h>

#include "muster/v1/worker_service.pb.h"
#include "worker/job/member_context.h"

namespace muster {

// Does for a search what RunMember does for other jobs: it fills a seat until that ends, with a
// slot for each of the worker's threads, or for its GPU. If it fails, the process must end.
absl::Status RunSearchSeat(const MemberContext& context, const v1::Assignment& first);

}  // namespace muster
