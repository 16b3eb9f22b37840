#pragma once

#include <cstdint>
#include <vector>

#include "core/base/status.h"
#include "core/wire/dataset.h"
#include "core/wire/segments.h"
#include "muster/v1/worker_service.pb.h"

// The ledger audit, which checks the samples that workers report against those that the plan says
// they must have used. An error is the reason for failing the job.
namespace muster {

// The epochs of a report that pass their audit, up to the first that does not.
struct Audited {
  std::vector<v1::EpochStats> epochs;
  absl::Status status;
};

// How far a job had come when a report arrived.
struct AuditBase {
  int64_t published = 0;   // Its epochs.
  int64_t saved_step = 0;  // The step of its newest checkpoint.
  SegmentList segments;    // Those of its live source.
};

// Audits a report's epochs that are not published yet, its result if it has one, and a new
// checkpoint's share of a live source.
Audited AuditReport(const v1::JobPlan& plan, const FetchBlob& fetch,
                    const v1::ReportRequest& report, const AuditBase& base);

// Audits the samples that a result was tested on, or predicted.
absl::Status AuditTest(const v1::JobPlan& plan, const v1::MemberResult& result);

}  // namespace muster
