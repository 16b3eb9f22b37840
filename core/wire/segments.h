#pragma once

#include <string_view>
#include <vector>

#include "core/order/batches.h"
#include "core/order/segment.h"
#include "core/order/step_plan.h"
#include "muster/v1/job.pb.h"

// The messages of a live source: one that a client reads while its job trains.
namespace muster {

// The values of data.read.
inline constexpr std::string_view kReadOnce = "once";
inline constexpr std::string_view kReadEachPass = "each_pass";
inline constexpr std::string_view kReadStream = "stream";

// Its number changes where one of the source's own batches begins.
inline constexpr std::string_view kBatchColumn = "@batch";

using SegmentList = google::protobuf::RepeatedPtrField<v1::Segment>;
using BatchRuns = google::protobuf::RepeatedPtrField<v1::BatchRun>;

inline bool IsLive(const v1::JobSpec& spec) {
  return spec.data().has_read() && spec.data().read() != kReadOnce;
}

// The samples that a pass of a live source should have, or 0 if the source does not say.
int64_t ExpectedSamples(const v1::JobPlan& plan);

Batches FromMessage(const BatchRuns& runs);
BatchRuns ToMessage(const Batches& batches);

Segment SegmentOf(const v1::Segment& message, const v1::JobSpec& spec);
std::vector<Segment> SegmentsOf(const SegmentList& messages, const v1::JobSpec& spec);

// The steps of a job that trains, as far as `segments` show them if its source is live.
StepPlan StepsOf(const v1::JobPlan& plan, const SegmentList& segments);

}  // namespace muster
