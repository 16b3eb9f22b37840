#pragma once

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "core/wire/dataset.h"
#include "muster/v1/worker_service.pb.h"

// The ledger audit, which checks the samples that workers report against those that the plan says
// they must have used. An error is the reason for failing the job.
namespace muster {

// The epochs of a report that pass their audit, up to the first that does not.
struct Audited {
  std::vector<v1::EpochStats> epochs;
  absl::Status status;
};

// Audits a report's epochs after the first `published`, and its result if it has one.
Audited AuditReport(const v1::JobPlan& plan, const FetchBlob& fetch,
                    const v1::ReportRequest& report, int64_t published);

}  // namespace muster
