#pragma once

#include <optional>

#include "core/data/features.h"
#include "core/order/ledger.h"
#include "core/order/step_plan.h"
#include "core/wire/artifacts.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/worker_service.pb.h"

// Conversions between core's types and their Protobuf messages, and small queries on messages.
namespace muster {

v1::Ledger ToMessage(const Ledger& ledger);
Ledger FromMessage(const v1::Ledger& message);

v1::Schema ToMessage(const Schema& schema);
Schema FromMessage(const v1::Schema& message);

// The columns of data.target, in whichever form it is given.
std::vector<std::string> TargetColumns(const v1::DataSpec& data);

// Whether the job's loss is the user's: the model's own, or a function.
inline bool HasOwnLoss(const v1::TrainSpec& train) {
  return train.loss() == "model" || train.loss() == "function";
}

// How a plan's targets and weights are encoded. Class weights apply only if `training`.
Supervision SupervisionOf(const v1::JobPlan& plan, bool training);

// The steps of a job, which must be one that trains.
StepPlan StepsOf(const v1::JobPlan& plan);

// One of the files of a user's model: its name in a results folder, and its blob's digest.
struct ProgramFile {
  const char* name;
  std::string digest;
};

std::vector<ProgramFile> ProgramsOf(const v1::ModelSpec& model);

// Whether a job in this state has ended: it is neither queued nor running.
bool IsOver(v1::JobState state);

// The step that resuming a cancelled job would go back to, or nullopt if resuming would lose no
// steps.
std::optional<int64_t> StepsLostBackTo(const v1::Job& job);

// Whether two seats are equal in their id, their generation and their order to save.
bool SameSeat(const v1::Seat& a, const v1::Seat& b);

// The name of an enum's value as users see it: JOB_STATE_FAILED is "failed".
std::string NameOf(const google::protobuf::EnumValueDescriptor* value);

template <typename Enum>
  requires google::protobuf::is_proto_enum<Enum>::value
std::string NameOf(Enum value) {
  return NameOf(google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value));
}

}  // namespace muster
