#pragma once

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "core/wire/dataset.h"
#include "muster/v1/worker_service.pb.h"

// Checks what workers report against what the plan says they must have used. An error is the reason
// for failing the job.
namespace muster {

// The epochs of a report that pass their audit, up to the first that does not.
struct Audited {
  std::vector<v1::EpochStats> epochs;
  absl::Status status;
};

// Skips the epochs up to `published`.
Audited AuditReport(const v1::JobPlan& plan, const FetchBlob& fetch,
                    const v1::ReportRequest& report, int64_t published);

}  // namespace muster
