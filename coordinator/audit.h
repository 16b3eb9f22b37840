#pragma once

#include "core/status.h"
#include "muster/v1/worker_service.pb.h"

// Checks what workers report against what the plan says they must have used. An error is the reason
// for failing the job.
namespace muster {

// Returns the epoch's stats, ready to publish.
absl::StatusOr<v1::EpochStats> AuditEpoch(const v1::JobPlan& plan, const v1::EpochRecord& record);

absl::Status AuditResult(const v1::JobPlan& plan, const v1::MemberResult& result);

}  // namespace muster
