#pragma once

#include "core/features.h"
#include "core/ledger.h"
#include "core/step_plan.h"
#include "muster/v1/job.pb.h"
#include "muster/v1/worker_service.pb.h"

// Between core's types and their messages.
namespace muster {

v1::Ledger ToMessage(const Ledger& ledger);
Ledger FromMessage(const v1::Ledger& message);

v1::Schema ToMessage(const Schema& schema);
Schema FromMessage(const v1::Schema& message);

// Class weights apply only in `training`.
Supervision SupervisionOf(const v1::JobPlan& plan, bool training);

// Of a training job.
StepPlan StepsOf(const v1::JobPlan& plan);

inline bool IsUserModel(const v1::JobSpec& spec) { return spec.model().type() == "torch"; }

// What a results folder calls its copies of model.path and model.eval_path.
inline constexpr const char* kProgramFile = "program.bin";
inline constexpr const char* kEvalProgramFile = "program-eval.bin";

struct ProgramFile {
  const char* name;
  std::string digest;
};

std::vector<ProgramFile> ProgramsOf(const v1::ModelSpec& model);

// "fused" or "torch", once the device is settled.
std::string EngineOf(const v1::JobSpec& spec, std::string_view device);

bool IsOver(v1::JobState state);

bool SameSeat(const v1::Seat& a, const v1::Seat& b);

// As users see it: JOB_STATE_FAILED is "failed".
std::string NameOf(const google::protobuf::EnumValueDescriptor* value);

template <typename Enum>
  requires std::is_enum_v<Enum>
std::string NameOf(Enum value) {
  return NameOf(google::protobuf::GetEnumDescriptor<Enum>()->FindValueByNumber(value));
}

}  // namespace muster
