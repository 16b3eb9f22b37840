#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "core/base/status.h"
#include "engine/api/engine.h"
#include "muster/v1/job.pb.h"
#include "worker/job/state_codec.h"
#include "worker/link/split_reader.h"
#include "worker/task/job_config.h"

// Loads the blobs that a plan names, if it names any, and stores those that its job makes.

namespace muster {

inline absl::Status LoadTableOfRates(const v1::JobPlan& plan, const SplitReader& reader,
                                     JobConfig& config) {
  if (!config.fit || config.fit->schedule.type != ScheduleConfig::Type::kTable)
    return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const std::string table,
                          reader.Blob(plan.spec().train().scheduler().table()));
  return SetTableOfRates(table, config.fit->schedule);
}

// `bytes` are a safetensors file or a checkpoint.
inline absl::Status ImportWeights(std::string_view bytes, const v1::ModelSpec& model,
                                  Engine& engine) {
  MUSTER_ASSIGN_OR_RETURN(Tensors weights, engine.Export(Slot::kWeights));
  MUSTER_RETURN_IF_ERROR(ReadWeights(bytes, model, weights));
  return engine.Import(Slot::kWeights, weights);
}

inline absl::Status LoadFirstWeights(const v1::JobPlan& plan, const SplitReader& reader,
                                     Engine& engine) {
  if (plan.weights().empty()) return absl::OkStatus();
  MUSTER_ASSIGN_OR_RETURN(const std::string bytes, reader.Blob(plan.weights()));
  return ImportWeights(bytes, plan.spec().model(), engine);
}

// If the coordinator has no room for a model, this waits rather than lose it. The coordinator tells
// the user.
inline absl::StatusOr<std::string> PutOnceThereIsRoom(WorkerClient& client, std::string_view bytes,
                                                      const std::stop_token& stop) {
  absl::StatusOr<std::string> stored;
  do {
    stored = client.PutBlob(bytes, stop);
  } while (absl::IsResourceExhausted(stored.status()) && Pause(absl::Seconds(2), stop));
  return stored;
}

}  // namespace muster
